//! Bulks, held against the single submits that the simulation checks.

use std::mem::discriminant;
use std::time::Duration;

use super::rig::*;
use crate::engine::*;

async fn bulk(rig: &Rig, listed: impl IntoIterator<Item = (NewJob, Sender)>) -> Vec<Fared> {
    let listed = listed.into_iter().map(|(job, sender)| Listed { job, sender }).collect();
    match rig.batch(vec![Command::Bulk(listed)], Vec::new()).await.answers.remove(0) {
        Answer::Bulk(fared) => fared.to_vec(),
        other => panic!("a bulk was answered with {other:?}"),
    }
}

fn any_job(random: &mut fastrand::Rng) -> NewJob {
    let mut one_in =
        |odds: u8, values: u8| (random.u8(..odds) == 0).then(|| random.u8(..values).to_string());
    let debounced = |value| Start::Debounced { value, quiet: HOUR, max: Duration::from_secs(7200) };
    let start = one_in(4, 2).map_or(Start::Now, debounced);
    NewJob {
        owner: one_in(2, 3),
        idempotency_key: one_in(2, 12),
        unique_value: one_in(3, 6).filter(|_| start == Start::Now),
        order_value: one_in(3, 2),
        max_per_owner: Some(8),
        start,
        ..job(&format!(r#"{{"n": {}}}"#, one_in(1, 2).unwrap()))
    }
}

pub async fn a_bulk_fares_as_its_jobs_would_one_by_one(rig: Rig) {
    let (mut random, mut kinds) = (fastrand::Rng::with_seed(1), std::collections::HashSet::new());
    for _ in 0..4 {
        let jobs = Vec::from_iter((0..25).map(|_| any_job(&mut random)));
        let together = bulk(&rig, jobs.iter().map(|job| (job.clone(), Sender::Waiting))).await;
        for (job, fared) in jobs.into_iter().zip(together) {
            let alone = rig.submit(NewJob { pipeline: "q".into(), ..job }).await.unwrap();
            assert!(
                matches!(fared, Fared::Submitted(it) if discriminant(&it) == discriminant(&alone)),
                "{fared:?}, {alone:?}"
            );
            kinds.insert(discriminant(&alone));
        }
    }
    assert_eq!(kinds.len(), 6, "every answer but `Full` must come up");
    rig.assert_sound().await;
}

pub async fn a_refused_job_holds_no_guard_and_stays_failed(rig: Rig) {
    let keyed = |request, key: &str| NewJob {
        idempotency_key: Some(key.into()),
        unique_value: Some("u".into()),
        ..job(request)
    };
    let all = [("{}", "a"), (r#"{"n":1}"#, "a"), (r#"{"n":1}"#, "b")];
    let fared =
        bulk(&rig, all.map(|(request, key)| (keyed(request, key), Sender::Gone(None)))).await;
    let [Fared::Submitted(Submitted::Accepted(first)), Fared::Failed(_), Fared::Failed(last)] =
        fared[..]
    else {
        panic!("{fared:?}")
    };
    assert_eq!(rig.states(last).await, (State::Failed, vec![State::Failed]));
    assert_eq!(rig.retry(last).await.unwrap(), Retried::Refused);
    rig.cancel(first).await.unwrap();
    rig.accept(keyed("{}", "b")).await;
    rig.assert_sound().await;
}

pub async fn a_key_that_repeats_by_a_unique_value_outlasts_that_value(rig: Rig) {
    let keyed = |key: &str| NewJob {
        idempotency_key: Some(key.into()),
        unique_value: Some("u".into()),
        ..job("{}")
    };
    let fared = bulk(&rig, ["a", "b", "b"].map(|key| (keyed(key), Sender::Waiting))).await;
    let Fared::Submitted(Submitted::Accepted(first)) = fared[0] else { panic!("{fared:?}") };
    assert_eq!(rig.submit(keyed("c")).await.unwrap(), Submitted::Repeated(first, State::Queued));
    rig.cancel(first).await.unwrap();
    for key in ["a", "b", "c"] {
        let again = rig.submit(keyed(key)).await.unwrap();
        assert_eq!(again, Submitted::Repeated(first, State::Cancelled));
    }
    rig.accept(keyed("d")).await;
    rig.assert_sound().await;
}

pub async fn no_message_overtakes_one_that_finds_no_room(rig: Rig) {
    let of = |name: &str| NewJob { owner: Some(name.into()), max_per_owner: Some(1), ..job("{}") };
    let fared = bulk(&rig, ["ann", "ann", "bob"].map(|it| (of(it), Sender::Gone(None)))).await;
    assert_eq!(fared[1..], [Fared::Submitted(Submitted::OwnerFull); 2]);
    rig.accept(of("bob")).await;
}

pub async fn a_commit_reads_only_a_few_requests_that_dwarf_its_own(rig: Rig) {
    let short = |n: usize| NewJob { unique_value: Some(n.to_string()), ..job("{}") };
    let mut ids = Vec::new();
    for n in 0..12 {
        let request = format!("{{{}}}", " ".repeat(100_000)).into();
        ids.push(rig.accept(NewJob { request, ..short(n) }).await);
    }
    let repeated = |n: usize| Submitted::Repeated(ids[n], State::Queued);
    let singles = (0..12).map(|n| Command::Submit(short(n).into())).collect();
    let answers = rig.batch(singles, Vec::new()).await.answers;
    assert_eq!(answers[..8], Vec::from_iter((0..8).map(|n| Answer::Submitted(repeated(n)))));
    assert_eq!(answers[8..], vec![Answer::Later; 4]);
    assert_eq!(rig.submit(short(11)).await.unwrap(), repeated(11));
    for (jobs, last) in [(12, repeated(11)), (120, Submitted::Conflict(ids[11]))] {
        let fared = bulk(&rig, (0..jobs).map(|n| (short(n % 12), Sender::Waiting))).await;
        assert_eq!(fared.last(), Some(&Fared::Submitted(last)));
    }
}
