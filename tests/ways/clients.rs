//! Clients that the usual generators make from `/openapi.json`, by the manual's commands.

use super::*;
use crate::support::docs::example;

/// The site has the generated client, and the host's job `work` publishes `a.txt`.
async fn generate(line: usize) -> (Site, Host) {
    let site = Site::new(&one_stage("status_page = true", ""));
    let host = site.start().await;
    let commands = example("api.md", "Generated clients", "sh");
    let tools =
        ["python/bin", "client/node_modules/.bin"].map(|bin| source("target/tools").join(bin));
    let usual = std::env::var_os("PATH").unwrap();
    let path = tools.into_iter().chain(std::env::split_paths(&usual));
    let mut shell = site.command_of("sh", &["-c", commands.lines().nth(line).unwrap()]);
    let ran = Ran::of(
        shell.env("PATH", std::env::join_paths(path).unwrap()).env("DRAINLINE_URL", &host.url),
    )
    .await;
    let said = format!("{}{}", ran.stdout, ran.stderr).to_lowercase();
    assert!(ran.code == Some(0) && !said.contains("warning"), "{said}");
    (site, host)
}

fn arguments(host: &Host) -> [String; 3] {
    [host.url.clone(), TOKEN.into(), work(json!([{"do": "write", "name": "a.txt"}])).to_string()]
}

const OUTPUT: &str = "succeeded a.txt\n202 400\n404\n";

#[tokio::test]
async fn a_python_client_runs_a_job() {
    let (site, host) = generate(0).await;
    let mut python = site.command_of(tool("python3"), &["-c", include_str!("client.py")]);
    assert_eq!(Ran::of(python.args(arguments(&host))).await.ok(), OUTPUT);
}

#[tokio::test]
async fn a_typescript_client_compiles_and_runs_a_job() {
    let (site, host) = generate(1).await;
    let modules = source("target/tools/client/node_modules");
    std::os::unix::fs::symlink(&modules, site.path("node_modules")).unwrap();
    site.write("client.mts", include_str!("client.mts"));
    let compile = ["--strict", "--module", "nodenext", "--target", "es2022", "client.mts"];
    Ran::of(&mut site.command_of(modules.join(".bin/tsc"), &compile)).await.ok();
    assert_eq!(
        Ran::of(site.command_of(tool("node"), &["client.mjs"]).args(arguments(&host))).await.ok(),
        OUTPUT
    );
}
