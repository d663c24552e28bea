//! Joining: the schema, TLS, and servers that refuse or are away.

use futures_util::future::join_all;

use super::*;
use crate::support::servers::{BUCKET, DATABASE_PASSWORD, S3_SECRET};

#[track_caller]
fn assert_refused(ran: Ran, code: i32, cause: &str) {
    ran.assert_failed(code, cause);
    assert!(
        !ran.stderr.contains(DATABASE_PASSWORD) && !ran.stderr.contains(S3_SECRET),
        "{}",
        ran.stderr
    );
}

#[tokio::test]
async fn hosts_that_start_at_once_make_one_schema_and_list_each_other() {
    let cluster = Cluster::on(Postgres::start());
    let sites = [(); 5].map(|()| cluster.site(TWO_STAGES));
    sites[0].swap_plugin();
    // They all wait for the database, and so reach it together.
    cluster.postgres.stop();
    let mut hosts = sites.each_ref().map(|site| Host::spawn(cluster.command(site, &["serve"])));
    join_all(hosts.iter().map(|host| host.logged("waiting for the database"))).await;
    let [waiting, hosts @ ..] = &mut hosts;
    waiting.stop().await;
    cluster.postgres.start_again();
    for host in hosts.iter_mut() {
        host.url = host.logged("listening").await["url"].as_str().unwrap().into();
    }
    assert_eq!(cluster.sql("SELECT count(*) FROM migrations, identity"), "2");

    let _other_version = cluster.start(&sites[0]).await;
    let digests = async |host: &Host| {
        let listed = host.get("/api/v1/hosts").await.json["hosts"].take();
        Vec::from_iter(
            listed
                .as_array()
                .unwrap()
                .iter()
                .filter_map(|host| host["plugins"].get("scripted").cloned()),
        )
    };
    let own = hosts[0].get("/api/v1/plugins").await.json["plugins"][0]["digest"].take();
    until("all to be listed", async || digests(&hosts[0]).await.len() == 5).await;
    hosts[1].stop().await;
    let listed = digests(&hosts[2]).await;
    assert_eq!((listed.len(), listed.iter().filter(|digest| **digest == own).count()), (4, 3));
}

#[tokio::test]
async fn a_database_that_refuses_is_named_as_the_cause() {
    let cluster = Cluster::new();
    let serve = async |url: &str| {
        Site::new(&format!("database = {url:?}\n{ONE_STAGE}")).run(&["serve"]).await
    };
    let url = &cluster.database;
    let wrong_password = url.replace(DATABASE_PASSWORD, &format!("{DATABASE_PASSWORD}!"));
    assert_refused(serve(&wrong_password).await, 1, "password authentication failed");
    assert_refused(serve(&cluster.postgres.url("absent")).await, 1, "\"absent\" does not exist");
    assert_refused(serve(&format!("{url}?sslmode=require")).await, 1, "TLS");
    assert_refused(serve(&format!("{url}?sslmode=yes")).await, 2, "sslmode is one of");

    let site = Site::new(&format!("database = \"{url}?colour=red\"\n{ONE_STAGE}"));
    assert_refused(site.run(&["check"]).await, 2, "colour");

    cluster.host(ONE_STAGE).await.0.stop().await;
    cluster.sql("INSERT INTO migrations VALUES (999)");
    assert_refused(serve(url).await, 1, "upgrade drainline");
}

#[tokio::test]
async fn a_role_needs_only_a_schema_of_its_own() {
    let cluster = Cluster::new();
    cluster.sql(
        "CREATE ROLE modest LOGIN PASSWORD 'modest'; CREATE SCHEMA drainline AUTHORIZATION modest",
    );
    let url = cluster.database.replace(&format!("drainline:{DATABASE_PASSWORD}"), "modest:modest");
    let site = Site::new(&format!("database = {url:?}\n{TWO_STAGES}"));
    let mut host = site.start().await;
    assert_eq!(host.run("dump", dump(json!([{"do": "emit"}]))).await["state"], "succeeded");
    host.logged("no other host can read").await;
    host.stop().await;
}

#[tokio::test]
async fn tls_to_the_database_is_verified_when_asked() {
    // It takes no connection without TLS.
    let cluster = Cluster::on(Postgres::with_tls());
    let (url, ca) = (&cluster.database, cluster.postgres.ca_file().display().to_string());
    let site =
        |url: String, more: &str| Site::new(&format!("database = {url:?}\n{more}\n{TWO_STAGES}"));
    for site in [
        site(format!("{url}?sslmode=verify-full&sslrootcert={ca}"), ""),
        site(format!("{url}?sslmode=verify-full"), &format!("ca_file = {ca:?}")),
        site(format!("{url}?sslmode=require"), ""),
        site(url.clone(), ""),
    ] {
        let host = site.start().await;
        assert_eq!(host.run("dump", dump(json!([]))).await["state"], "succeeded");
    }
    let by_name = url.replace("127.0.0.1", "localhost");
    for (url, cause) in [
        (format!("{url}?sslmode=verify-full"), "UnknownIssuer"),
        (
            format!("{by_name}?hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert={ca}"),
            "not valid for name",
        ),
        (format!("{url}?sslmode=disable"), "no encryption"),
    ] {
        assert_refused(site(url, "").run(&["serve"]).await, 1, cause);
    }
}

#[tokio::test]
async fn a_bucket_that_refuses_is_named_as_the_cause() {
    let s3 = S3::start();
    let serve = async |artifacts: &str, change: Option<(&str, String)>| {
        let site = Site::new(&format!("artifacts = {artifacts:?}\n{ONE_STAGE}"));
        Ran::of(site.command(&["serve"]).envs(s3.env()).envs(change)).await
    };
    let (url, address) = (s3.url(), format!("127.0.0.1:{}", s3.port));
    assert_refused(serve("s3://absent", None).await, 1, "NoSuchBucket");
    assert_refused(
        serve(&format!("s3://key:{S3_SECRET}@{BUCKET}"), None).await,
        2,
        "s3://BUCKET/PREFIX",
    );
    for (name, value, code, cause) in [
        ("AWS_SECRET_ACCESS_KEY", format!("{S3_SECRET}!"), 1, "SignatureDoesNotMatch"),
        ("AWS_ACCESS_KEY_ID", "test-key\n".into(), 2, "AWS_ACCESS_KEY_ID"),
        ("AWS_ENDPOINT_URL_S3", address, 2, "AWS_ENDPOINT_URL"),
    ] {
        assert_refused(serve(&url, Some((name, value))).await, code, cause);
    }
}
