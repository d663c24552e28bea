//! On a disk that another program has filled, the host starts, reads, deletes, expires and stops.

use std::io::Write;
use std::path::PathBuf;

use super::*;

/// A small disk at a site's `data`, in a mount namespace that lasts as long as this.
struct Disk {
    site: Site,
    holder: tokio::process::Child,
}

impl Disk {
    async fn new(config: &str) -> Self {
        let site = Site::new(config);
        let cache = std::fs::read_link(site.path("data/cache")).unwrap();
        let script = "mount -t tmpfs -o size=96m tmpfs data && ln -s \"$0\" data/cache && touch mounted && exec sleep 600";
        let args = ["--map-root-user", "--mount", "sh", "-c", script, cache.to_str().unwrap()];
        let holder = site.command_of(tool("unshare"), &args).spawn().unwrap();
        until("the disk", async || site.path("mounted").exists()).await;
        Self { site, holder }
    }

    async fn start(&self) -> Host {
        let target = self.holder.id().unwrap().to_string();
        let args = [
            "--target",
            &target,
            "--user",
            "--mount",
            "--wd",
            "--preserve-credentials",
            env!("CARGO_BIN_EXE_drainline"),
            "serve",
        ];
        Host::start(self.site.command_of(tool("nsenter"), &args)).await
    }

    fn path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/cwd/data/{name}", self.holder.id().unwrap()).into()
    }

    fn fill(&self) {
        let mut ballast =
            std::fs::File::options().create(true).append(true).open(self.path("ballast")).unwrap();
        let error = ballast.write_all(&vec![1; 96 * MIB]).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
    }
}

#[tokio::test]
async fn a_full_disk_can_be_freed_through_the_host() {
    let disk = Disk::new(ONE_STAGE).await;
    let mut host = disk.start().await;
    let mut ids = Vec::new();
    for steps in [json!([emit_mib(6)]), json!([]), json!([write_bytes(16 * MIB)])] {
        ids.push(text(&host.run("work", work(steps)).await["id"]).to_owned());
    }
    disk.fill();
    assert_contains(unready(&host).await, "min_free_space");
    assert_eq!(delete(&host, &ids[0]).await.status, 204);
    disk.fill();
    host.stop().await;

    disk.fill();
    let mut host = disk.start().await;
    disk.fill();
    assert_eq!(delete(&host, &ids[1]).await.status, 204);
    disk.fill();
    host.stop().await;

    disk.fill();
    let host = disk.start().await;
    assert!(host.download(&host.job(&ids[2]).await["artifacts"][0]).await == pattern(16 * MIB));
    assert_problem(&host.post("/api/work", json!({})).await, 503, "min_free_space");
    assert_eq!(delete(&host, &ids[2]).await.status, 204);
    until("readiness", async || host.get("/readyz").await.status == 200).await;
    assert_eq!(host.run("work", work(json!([write_bytes(5)]))).await["state"], "succeeded");
}

#[tokio::test]
async fn files_expire_and_a_running_item_is_let_go_on_a_full_disk() {
    let top = "artifact_ttl = \"4s\"\nshutdown = { grace = \"10s\", mode = \"save\" }";
    let disk = Disk::new(&format!("{top}\n{ONE_STAGE}")).await;
    let mut host = disk.start().await;
    let running = host.submit("work", work(json!([log("begun"), {"do": "wait_for_stop"}]))).await;
    host.logged("begun").await;
    host.run("work", work(json!([write_bytes(MIB)]))).await;
    disk.fill();
    until("the expiry", async || files_under(&disk.path("artifacts")).is_empty()).await;
    disk.fill();
    host.stop().await;

    disk.fill();
    let item = disk.start().await.job(&running).await["items"][0].take();
    assert_eq!((&item["attempt"], &item["crashes"]), (&json!(1), &json!(0)));
}
