//! What a store knows of artifacts and plugins.

use std::time::Duration;

use bytes::Bytes;

use super::rig::*;
use crate::config::DEFAULT_MAX_ITEMS;
use crate::engine::*;
use crate::store::*;

pub async fn artifacts_are_inherited_from_ancestors_only(rig: Rig) {
    let id = rig.accept(job("{}")).await;
    let root = rig.run("a", publish("root", HOUR, &["b", "aside"])).await.ticket.item;
    rig.run("aside", publish("aside", HOUR, &[])).await;
    rig.run("b", publish("parent", HOUR, &["c"])).await;
    let last = rig.take("c").await;
    let inherited = rig.inherited(last.ticket.item).await.unwrap();
    assert_eq!(Vec::from_iter(inherited.iter().map(|file| &*file.output.name)), ["root", "parent"]);
    assert_eq!(rig.inherited(root).await.unwrap(), []);

    let first = ArtifactId { item: root, number: 0 };
    let mut expected = Artifact {
        id: first,
        output: output("root"),
        published: true,
        ttl: HOUR,
        expires_at: None,
    };
    assert_eq!(inherited[0], expected);
    rig.end(&last, fail(None)).await;
    expected.expires_at = rig.read(id).await.finished_at.map(|end| end + HOUR);
    assert_eq!(rig.artifact(first).await.unwrap(), Some(expected));
    assert_eq!(rig.artifact(ArtifactId { number: u32::MAX, ..first }).await.unwrap(), None);

    // Their time starts again when the job next ends.
    assert_eq!(rig.retry(id).await.unwrap(), Retried::Done);
    assert_eq!(rig.artifact(first).await.unwrap().unwrap().expires_at, None);
    rig.delete(id).await.unwrap();
    assert_eq!(rig.artifact(first).await.unwrap(), None);
}

pub async fn expiry_takes_artifacts_and_then_jobs(rig: Rig) {
    let brief = Duration::from_millis(1);
    let lasting = rig.accept(job("{}")).await;
    rig.run("a", publish("lasting", HOUR, &[])).await;
    let id = rig.accept(job("{}")).await;
    let first = rig.run("a", publish("first", brief, &["b"])).await.ticket.item;
    let second = rig.run("b", publish("second", brief, &["c"])).await.ticket.item;
    tokio::time::sleep(brief * 3).await;
    assert_eq!(rig.expire_artifacts(10).await.unwrap(), [], "the job has not ended");

    rig.run("c", fail(None)).await;
    tokio::time::sleep(brief * 3).await;
    assert_eq!(rig.read(id).await.artifacts, []);
    assert_eq!(rig.retry(id).await.unwrap(), Retried::ArtifactsGone);
    assert_eq!(rig.expire_jobs(Duration::ZERO, 10).await.unwrap(), 0, "its files come first");
    assert_eq!(rig.parts_in_use(first).await.unwrap().parts.len(), 1);
    for expected in [&[first][..], &[second], &[]] {
        assert_eq!(rig.expire_artifacts(1).await.unwrap(), expected);
    }
    assert_eq!(rig.parts_in_use(first).await.unwrap(), PartsInUse::default());

    assert_eq!(rig.expire_jobs(HOUR, 10).await.unwrap(), 0);
    assert_eq!(rig.expire_jobs(Duration::ZERO, 10).await.unwrap(), 1);
    assert_eq!(rig.listed(Filter::default(), None, 10).await.0, [lasting]);
    assert_eq!(rig.stats().await.unwrap().jobs, JobCounts { succeeded: 1, ..JobCounts::default() });
}

pub async fn large_jobs_expire_a_few_at_a_time(rig: Rig) {
    for _ in 0..3 {
        let id = rig.accept(job("{}")).await;
        rig.run("a", succeed(&vec!["1"; DEFAULT_MAX_ITEMS as usize / 2], &["b"])).await;
        rig.cancel(id).await.unwrap();
    }
    for expected in [2, 1, 0] {
        assert_eq!(rig.expire_jobs(Duration::ZERO, 10).await.unwrap(), expected);
    }
}

pub async fn plugin_versions_are_kept(rig: Rig) {
    let wasm = Bytes::from_iter((0..3u32 << 20).map(|i| (i % 251) as u8));
    for _ in 0..2 {
        rig.keep_plugin(DIGEST.into(), wasm.clone()).await.unwrap();
    }
    rig.expire_jobs(Duration::ZERO, 10).await.unwrap();
    assert!(rig.kept_plugin(DIGEST.into()).await.unwrap() == Some(wasm));
    assert_eq!(rig.kept_plugin("sha256:other".into()).await.unwrap(), None);
}

pub async fn purges_side_by_side_leave_nothing_of_an_erased_job(rig: Rig) {
    let id = rig.accept(job("{}")).await;
    rig.run("a", succeed(&["1"], &["saves", "fans"])).await;
    rig.checkpoint(rig.take("saves").await.ticket, checkpoint(b"state", 0, &["1"])).await.unwrap();
    rig.run("fans", succeed(&vec!["1"; 5000], &["b"])).await;
    let cancelled = rig.accept(job("{}")).await;
    rig.run("a", succeed(&vec!["1"; 5000], &["b"])).await;
    rig.cancel(cancelled).await.unwrap();
    assert!(rig.delete(id).await.unwrap() && rig.delete(cancelled).await.unwrap());

    let purge = async || while rig.purge().await.unwrap() {};
    tokio::join!(purge(), purge(), purge());
    assert_eq!(crate::store::survey::survey(&rig.config).await.unwrap().faults, [""; 0]);
}
