//! What the commands do to the plugins folder, and how they take it back.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use super::*;

impl Operator {
    async fn add(&self, word: &str) -> Vec<u8> {
        let wasm = self.build(word);
        self.plugin(&["add", &format!("{word}.wasm"), "--name", "greet"]).await.ok();
        wasm
    }

    async fn roll_back(&self) -> Vec<u8> {
        let printed = self.plugin(&["rollback", "greet"]).await.ok();
        assert_contains(printed, &digest(&self.installed()));
        self.installed()
    }

    /// Runs `drainline plugin` after a line of shell.
    async fn after(&self, line: &str, args: &str) -> Ran {
        let script = format!("{line}; exec \"$0\" plugin {args}");
        Ran::of(&mut self.site.command_of("sh", &["-c", &script, env!("CARGO_BIN_EXE_drainline")]))
            .await
    }
}

#[tokio::test]
async fn a_rollback_returns_to_the_version_before_and_a_second_undoes_it() {
    let operator = Operator::new().await;
    operator.refuses(&["rollback", "greet"], 1, "there is no plugin greet").await;
    operator.add("one").await;
    operator.refuses(&["rollback", "greet.wasm"], 1, "no earlier version of greet").await;
    let (two, three) = (operator.add("two").await, operator.add("three").await);
    operator.add("three").await;
    assert!(operator.roll_back().await == two);
    assert!(operator.roll_back().await == three);
}

#[tokio::test]
async fn files_that_were_copied_in_broken_or_deleted_are_rolled_back_too() {
    let operator = Operator::new().await;
    operator.add("one").await;
    let two = operator.add("two").await;
    let host = operator.site.start().await;
    operator.site.write("plugins/greet.wasm", operator.build("three"));
    until_it_says(&host, "three").await;
    assert!(operator.roll_back().await == two);
    until_it_says(&host, "two").await;

    operator.site.write("plugins/greet.wasm", "broken");
    assert!(operator.roll_back().await == two);
    fs::remove_file(operator.site.path("plugins/greet.wasm")).unwrap();
    let again = operator.plugin(&["rollback", "greet"]).await;
    assert_contains(&again.stderr, "passing over plugins/.greet.wasm.previous");
    assert!(again.code == Some(0) && operator.installed() == two);
}

#[tokio::test]
async fn a_host_that_missed_a_version_does_not_hide_it() {
    let operator = Operator::new().await;
    operator.add("one").await;
    operator.site.start().await.stop().await;
    let two = operator.add("two").await;
    operator.add("three").await;
    let host = operator.site.start().await;
    until_it_says(&host, "three").await;
    assert!(operator.roll_back().await == two);
}

#[tokio::test]
async fn a_folder_or_a_file_that_cannot_be_read_is_named() {
    let operator = Operator::new().await;
    operator.build("greet");
    // Too large to keep, which stands for unreadable even to root.
    let file = fs::File::create(operator.site.path("plugins/greet.wasm")).unwrap();
    file.set_len((256 << 20) + 1).unwrap();
    let ran = operator.plugin(&["add", "greet.wasm"]).await;
    ran.assert_failed(1, "cannot keep the file that is there");
    assert_eq!(file.metadata().unwrap().nlink(), 1);

    fs::remove_dir_all(operator.site.path("plugins")).unwrap();
    for args in [&["add", "greet.wasm"][..], &["list"], &["rollback", "greet"]] {
        operator.refuses(args, 1, "cannot read the plugins folder plugins").await;
    }
}

#[tokio::test]
async fn a_misspelt_or_misplaced_key_is_named_and_not_taken_for_the_default() {
    let operator = Operator::new().await;
    operator.add("one").await;
    operator.add("two").await;
    let at_the_top = ["plugin_dir", "Plugins_Dir", "datadir"].map(|key| ("", key));
    let in_a_stage = ["plugins_dir", "Plugin"].map(|key| ("[stages.hello]", key));
    for (table, key) in at_the_top.into_iter().chain(in_a_stage) {
        operator.site.write("drainline.toml", format!("{table}\n{key} = 'elsewhere'"));
        let cause = format!("line 2: unknown field `{key}`");
        for args in [&["add", "one.wasm"][..], &["rollback", "greet"], &["list"]] {
            operator.refuses(args, 2, &cause).await;
        }
    }
}

#[tokio::test]
async fn a_write_that_fails_leaves_the_folder_as_it_was() {
    let operator = Operator::new().await;
    operator.add("one").await;
    operator.add("two").await;
    operator.site.write("large.wasm", Tiny { ballast: 500_000, ..Tiny::saying("large") }.wasm());
    let before = operator.folder();
    let full = operator.after("trap '' XFSZ; ulimit -f 200", "add large.wasm --name greet").await;
    full.assert_failed(1, "cannot write plugins/greet.wasm");
    assert!(operator.folder() == before);

    operator.site.write("plugins/taken.wasm/file", "");
    operator.refuses(&["add", "one.wasm", "--name", "taken"], 1, "it is a folder").await;
}

#[tokio::test]
async fn the_hosts_user_can_read_what_was_added_under_any_umask() {
    let operator = Operator::new().await;
    operator.build("greet");
    operator.after("umask 077", "add greet.wasm").await.ok();
    let file = operator.site.path("plugins/greet.wasm").metadata().unwrap();
    assert_eq!(file.permissions().mode() & 0o777, 0o644);
}

#[tokio::test]
async fn the_list_has_versions_and_stages_and_needs_none_of_the_configs_secrets() {
    let operator = Operator::new().await;
    let more = "stages.again.plugin = { file = 'which' }\nstages.lost.plugin = 'absent'\n\
        stages.lost.config.key = { env = 'UNSET' }";
    operator.site.write("which", "greet\r\n");
    operator.site.configure(&format!("api_token = {{ env = 'UNSET' }}\n{CONFIG}\n{more}"));
    let (one, two) = (operator.add("one").await, operator.add("two").await);
    let listed: Value =
        serde_json::from_str(&operator.plugin(&["list", "--json"]).await.ok()).unwrap();
    let [absent, greet] = list(&listed["plugins"]) else { panic!("{listed}") };
    let expected = json!({
        "name": "greet", "digest": digest(&two), "size": two.len(), "error": null,
        "previous": digest(&one), "stages": ["again", "hello"],
    });
    assert_eq!(*greet, expected);
    assert_contains(&absent["error"], "the file is missing");

    let table = operator.plugin(&["list"]).await.ok();
    let row = table.lines().find(|row| row.starts_with("greet")).unwrap();
    for part in [&digest(&two)[7..19], &digest(&one)[7..19], "again, hello"] {
        assert_contains(row, part);
    }
}

#[tokio::test]
async fn the_list_names_what_is_no_plugin_and_leaves_out_hidden_files() {
    let operator = Operator::new().await;
    operator.add("one").await;
    operator.add("two").await;
    operator.site.write("plugins/unpacked.wasm/file", "");
    operator.site.write("plugins/.swap.wasm", "");
    let table = operator.plugin(&["list"]).await.ok();
    let [_, greet, unpacked] = Vec::from_iter(table.lines())[..] else { panic!("{table}") };
    assert!(greet.starts_with("greet") && unpacked.starts_with("unpacked"), "{table}");
    assert_contains(unpacked, "it is not a regular file");
}
