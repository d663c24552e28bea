//! What the stages ask of a store.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::drive::{settlement, want};
use super::rig::*;
use crate::config::DEFAULT_MAX_ITEMS;
use crate::engine::State::{Queued, Running, Succeeded};
use crate::engine::*;
use crate::store::*;

pub async fn a_hand_over_commits_once(rig: Rig) {
    let id = rig.accept(job("{}")).await;
    let stale = rig.run("a", requeue(Duration::ZERO, true)).await;
    let current = rig.take("a").await;
    assert!(current.ticket.run > stale.ticket.run);
    assert!(!rig.holds(stale.ticket).await.unwrap() && rig.holds(current.ticket).await.unwrap());
    assert!(!rig.report(stale.ticket, "stale".into(), History::default()).await.unwrap());
    assert!(!rig.checkpoint(stale.ticket, checkpoint(b"stale", 0, &[])).await.unwrap());
    for step in [succeed(&["0"], &["b"]), fail(Some("b")), requeue(HOUR, false)] {
        assert_eq!(rig.end(&stale, step).await, SettleResult::Lost);
    }
    assert_eq!(rig.states(id).await, (Running, vec![Running]));

    let answers =
        join_all((0..3).map(|_| rig.end(&current, succeed(&["1", "2"], &["b", "c"])))).await;
    assert_eq!(answers, [SettleResult::Done, SettleResult::Lost, SettleResult::Lost]);
    assert_eq!(rig.states(id).await, (Queued, vec![Succeeded, Queued, Queued, Queued, Queued]));
    for stage in ["b", "c"] {
        let claims = rig.take_all(stage).await;
        assert_eq!(Vec::from_iter(claims.iter().map(|claim| &*claim.input)), ["1", "2"]);
        join_all(claims.iter().map(|claim| rig.end(claim, succeed(&[], &[])))).await;
    }
    assert_eq!(rig.states(id).await, (Succeeded, vec![Succeeded; 5]));
}

pub async fn the_largest_hand_over_commits(rig: Rig) {
    let next = ["b", "c", "d", "e"];
    let value = format!("\"{}\"", "x".repeat((1 << 20) - 2));
    let count = MAX_HAND_OVER.as_u64() as usize / value.len() / next.len();
    let id = rig.accept(job("{}")).await;
    rig.run("a", succeed(&vec![&*value; count], &next)).await;
    assert_eq!(rig.read(id).await.items.len(), 1 + count * next.len());
    assert!(rig.take("e").await.input[..] == value);
}

pub async fn no_item_is_claimed_twice(rig: Rig) {
    join_all((0..20).map(|_| rig.accept(job("{}")))).await;
    let work = async |stage, emitted, next| {
        let mut seen = Vec::new();
        loop {
            let claims = rig.look(stage, 7).await.claims;
            if claims.is_empty() {
                return seen;
            }
            let answers =
                join_all(claims.iter().map(|claim| rig.end(claim, succeed(emitted, next)))).await;
            assert!(answers.iter().all(|answer| *answer == SettleResult::Done));
            seen.extend(claims.iter().map(|claim| claim.ticket.item));
        }
    };
    let steps: [(&str, &[&str], &[&str], usize); 3] =
        [("a", &["1"; 5], &["b"], 20), ("b", &["1"; 3], &["c"], 100), ("c", &[], &[], 300)];
    for (stage, emitted, next, count) in steps {
        let seen = join_all((0..4).map(|_| work(stage, emitted, next))).await.concat();
        assert_eq!((seen.len(), BTreeSet::from_iter(&seen).len()), (count, count));
    }
    let stats = rig.stats().await.unwrap();
    assert_eq!(stats.jobs, JobCounts { succeeded: 20, ..JobCounts::default() });
    assert_eq!(Vec::from_iter(stats.stages.iter().map(|stage| stage.succeeded)), [20, 100, 300]);
}

pub async fn a_two_stage_job_takes_three_commits(rig: Rig) {
    let wants = || Vec::from_iter(["a", "b"].map(|stage| Want { look: false, ..want(stage, 1) }));
    let first =
        rig.batch(vec![Command::Submit(Arc::new(job("{}")))], wants()).await.claims.remove(0);
    let handed = rig.batch(vec![settlement(&first, succeed(&["1", "2"], &["b"]))], wants()).await;
    let [second] = &handed.claims[..] else { panic!("{handed:?}") };
    assert_eq!((&*second.input, &*second.request), ("1", "{}"));
    // The item that found no slot is news for other hosts.
    assert_eq!((handed.outlooks["b"].due_in, handed.news.len()), (Some(Duration::ZERO), 1));
    rig.batch(vec![settlement(second, succeed(&[], &[]))], wants()).await;
    assert_eq!(rig.states(first.ticket.item.job).await.1, [Succeeded, Succeeded, Queued]);
}

pub async fn delays_and_pauses_hold_items_back(rig: Rig) {
    let delayed = rig.accept(job("{}")).await;
    rig.run("a", requeue(HOUR, false)).await;
    let nothing = rig.look("a", 5).await;
    assert!(nothing.claims.is_empty());
    for wait in [nothing.outlooks["a"].due_in, rig.read(delayed).await.items[0].due_in] {
        assert!((HOUR - PATIENCE..=HOUR).contains(&wait.unwrap()));
    }

    rig.set_paused("a".into(), true).await.unwrap();
    let paused = rig.accept(job("{}")).await;
    rig.close(None).await.unwrap();
    let rig = rig.reopen().await;
    assert!(rig.take_all("a").await.is_empty());
    let stage = rig.stats().await.unwrap().stages.remove(0);
    assert!(stage.paused && stage.queued == 2 && stage.oldest.is_some());

    // Age takes no notice of either.
    assert!(rig.older_than("a", HOUR).await.is_empty());
    tokio::time::sleep(Duration::from_millis(3)).await;
    let old = rig.older_than("a", Duration::ZERO).await;
    assert_eq!(Vec::from_iter(old.iter().map(|claim| claim.ticket.item.job)), [delayed, paused]);

    rig.end(&old[1], requeue(Duration::ZERO, false)).await;
    rig.set_paused("a".into(), false).await.unwrap();
    assert_eq!(rig.take("a").await.ticket.item.job, paused);
}

pub async fn a_checkpoint_lasts_until_it_is_dropped(rig: Rig) {
    let id = rig.accept(job("{}")).await;
    let claim = rig.take("a").await;
    let last = checkpoint(&[0, 255, 0], 2, &["\"c\""]);
    // The last is written twice, as it is when its answer is lost.
    for saved in [checkpoint(b"", 0, &["1", "null", "3"]), last.clone(), last.clone()] {
        assert!(rig.checkpoint(claim.ticket, saved).await.unwrap());
    }
    let in_use =
        PartsInUse { parts: last.info.files[0].parts.clone(), running: Some(claim.ticket.run) };
    assert_eq!(rig.parts_in_use(claim.ticket.item).await.unwrap(), in_use);
    rig.end(&claim, requeue(Duration::ZERO, true)).await;

    let claim = rig.take("a").await;
    assert_eq!(
        claim.checkpoint.as_ref(),
        Some(&*checkpoint(&[0, 255, 0], 0, &["1", "null", "\"c\""]))
    );
    assert!(rig.checkpoint(claim.ticket, checkpoint(b"", 0, &[])).await.unwrap());
    assert_eq!(rig.read(id).await.items[0].digest.as_ref(), Some(&last.info.digest));
    rig.end(&claim, requeue(Duration::ZERO, true)).await;

    let claim = rig.run("a", requeue(Duration::ZERO, false)).await;
    assert_eq!(claim.checkpoint.as_ref(), Some(&*checkpoint(b"", 0, &[])));
    assert_eq!(rig.parts_in_use(claim.ticket.item).await.unwrap(), PartsInUse::default());
    assert_eq!(rig.take("a").await.checkpoint, None);
}

pub async fn a_full_job_refuses_children_but_takes_a_notice(rig: Rig) {
    let (most, full) = (DEFAULT_MAX_ITEMS as usize, SettleResult::JobFull(DEFAULT_MAX_ITEMS));
    let id = rig.accept(job("{}")).await;
    let root = rig.take("a").await;
    assert_eq!(rig.end(&root, succeed(&vec!["1"; most], &["b"])).await, full);
    assert_eq!(rig.end(&root, succeed(&vec!["1"; most - 4], &["b"])).await, SettleResult::Done);

    // Three places are left, for claims that end at once.
    let claims = rig.look("b", 3).await.claims;
    let ends = claims
        .iter()
        .zip([2, 2, 1])
        .map(|(claim, count)| rig.end(claim, succeed(&vec!["1"; count], &["c"])));
    assert_eq!(join_all(ends).await, [SettleResult::Done, full, SettleResult::Done]);
    assert_eq!(rig.end(&claims[1], fail(Some("n"))).await, SettleResult::Done);
    let items = rig.read(id).await.items;
    assert!(items.iter().map(|item| item.id.number).eq(0..=DEFAULT_MAX_ITEMS));
    assert!(items[most].is_notice && items[most].parent == Some(claims[1].ticket.item.number));
}

pub async fn closing_queues_what_is_held_and_keeps_the_report(mut rig: Rig) {
    let (identity, id) = (rig.identity().clone(), rig.accept(job("{}")).await);
    let report = |host: &str| ShutdownReport {
        sources: Vec::new(),
        signal: "SIGTERM".into(),
        host: host.into(),
        started_at: jiff::Timestamp::UNIX_EPOCH,
        grace_ms: 1,
        hurried: false,
        api_stopped_after_ms: 2,
        stages: vec![StageReport::default()],
        store_stopped_after_ms: Some(3),
    };
    for name in ["first", "second"] {
        let (id, started_at) = (uuid::Uuid::new_v4(), jiff::Timestamp::UNIX_EPOCH);
        let host = HostInfo {
            schedules: Default::default(),
            refusing: None,
            settings: [("a".into(), "hash".into())].into(),
            id,
            name: name.into(),
            version: "1".into(),
            started_at,
            plugins: Default::default(),
        };
        rig.announce(host.clone());
        eventually(async || (rig.hosts().await.unwrap() == [host.clone()]).then_some(())).await;
        assert!(!rig.take_all("a").await[0].after_crash);
        rig.close(Some(report(name))).await.unwrap();
        assert!(rig.submit(job("{}")).await.is_err());
        rig = rig.reopen().await;
    }
    assert_eq!(rig.states(id).await, (Queued, vec![Queued]));
    assert_eq!(rig.shutdowns().await.unwrap(), [report("second"), report("first")]);
    assert!(rig.identity().id == identity.id && rig.identity().key == identity.key);
}

pub async fn crashes_are_counted_and_make_a_suspect(mut rig: Rig) {
    let id = rig.accept(job("{}")).await;
    rig.close(None).await.unwrap();
    rig.config.lease = Duration::from_secs(1);
    rig = rig.reopen().await;
    for crashes in 0..SUSPECT_AFTER_CRASHES {
        let claim = rig.take("a").await;
        assert_eq!((claim.purpose, rig.read(id).await.items[0].crashes), (Purpose::Run, crashes));
        rig = rig.reopen().await;
    }
    let suspect = rig.take("a").await;
    assert_eq!((&suspect.purpose, rig.read(id).await.state), (&Purpose::Alone, Queued));

    // Progress clears it.
    assert!(rig.checkpoint(suspect.ticket, checkpoint(b"", 0, &[])).await.unwrap());
    let rig = rig.reopen().await;
    let claim = rig.take("a").await;
    assert!(claim.after_crash && claim.purpose == Purpose::Run);
    assert_eq!(rig.read(id).await.items[0].crashes, SUSPECT_AFTER_CRASHES + 1);
}

pub async fn a_suspect_outlasts_three_crashes_in_company(mut rig: Rig) {
    rig.accept(job("{}")).await;
    rig.close(None).await.unwrap();
    rig.config.lease = Duration::from_secs(1);
    rig = rig.reopen().await;
    for crash in 1..=2 * SUSPECT_AFTER_CRASHES {
        let ticket = rig.take("a").await.ticket;
        rig.batch(vec![Command::Start(ticket)], Vec::new()).await;
        if crash > SUSPECT_AFTER_CRASHES {
            rig.accept(NewJob { stage: format!("other{crash}").into(), ..job("{}") }).await;
            rig.take(&format!("other{crash}")).await;
        }
        rig = rig.reopen().await;
    }
    assert_eq!(rig.take("a").await.purpose, Purpose::Alone);
}
