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
