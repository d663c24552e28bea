//! Mistakes in `[tokens]`, `[hooks]` and `[sources]`.

use super::*;

#[tokio::test]
async fn each_mistake_names_its_key_and_no_secret() {
    let token = "[tokens.web]\nsecret = 'hush'\ncan = ['read']\npipelines = ['work']\n";
    let hook =
        "[hooks.in]\npipeline = 'work'\nverify = 'basic'\nsecret = 'a:hush'\nkey_by = '/data/id'\n";
    let source = "[sources.in]\nkind = 'nats'\npipeline = 'work'\nurl = 'nats://127.0.0.1:1'\nstream = 'S'\nconsumer = 'c'\n";
    let site = Site::new(&one_stage("", &[token, hook, source].concat()));
    site.run(&["check"]).await.ok();
    for (table, old, new, cause) in [
        (token, "'hush'", "'hush hush'", "tokens.web.secret: must be printable"),
        (token, "'hush'", "''", "tokens.web.secret: is required"),
        (token, "'hush'", "[]", "a list of one or more"),
        (token, "'hush'", "['hush', 'test-token']", "is api_token"),
        (
            token,
            "pipelines = ['work']",
            "[tokens.app]\nsecret = 'hush'\ncan = ['read']",
            "is that of tokens.web too",
        ),
        (token, "'read'", "'retry'", "unknown variant `retry`"),
        (token, "'read'", "", "needs at least one action"),
        (token, "'read'", "'schedule'", "needs \"submit\""),
        (token, "'work'", "'wrok'", "tokens.web.pipelines: there is no pipeline"),
        (token, "'work'", "", "leave it out for all"),
        (hook, "'work'", "'wrok'", "hooks.in.pipeline: there is no pipeline"),
        (hook, "'a:hush'", "'hush'", "USER:PASSWORD"),
        (hook, "'basic'", "'standard'", "hooks.in.secret: expected whsec_"),
        (hook, "'basic'", "'github'", "hooks.in.key_by: is only for"),
        (hook, "key_by = '/data/id'", "", "hooks.in.key_by: is required"),
        (hook, "/data/id", "/id", "has the body under /data"),
        (source, "'nats'", "'kafka'", "unknown variant `kafka`"),
        (source, "nats://", "http://", "sources.in.url: expected nats://"),
        (source, "nats://", "nats://me:hush@", "put the login in `credentials`"),
        (source, "'S'", "'a.b'", "sources.in.stream: expected a name"),
        (
            source,
            "stream",
            "credentials = 'hush'\nstream",
            "sources.in.credentials: expected { file",
        ),
        (source, "stream", "credentials = { user = 'hush' }\nstream", "`username` and `password`"),
    ] {
        site.configure(&one_stage("", &table.replacen(old, new, 1)));
        let ran = site.run(&["check"]).await;
        ran.assert_failed(2, cause);
        assert!(ran.stderr.contains(", line ") && !ran.stderr.contains("hush"), "{}", ran.stderr);
    }
}
