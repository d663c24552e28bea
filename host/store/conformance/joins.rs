//! Joins, through restarts, retries and reloads.

use super::rig::*;
use crate::config::{Join, Stage};
use crate::engine::State::{Cancelled, Failed, Queued, Succeeded};
use crate::engine::shapes::arrivals;
use crate::engine::*;

/// The count in the input of the join's item, and its arrivals' values.
async fn joined(rig: &Rig, stage: &str) -> (Option<u64>, Vec<String>) {
    let join = rig.take(stage).await;
    let marks = (job_seq(join.ticket.key), &*join.arrivals.unwrap());
    let (page, _) = arrivals::page(&mut rig.store.clone(), marks, "", 100).await.unwrap();
    let input: serde_json::Value = serde_json::from_str(&join.input).unwrap();
    (input["data"]["count"].as_u64(), page.into_iter().map(|it| it.value).collect())
}

pub async fn a_join_keeps_its_order_through_a_retry_and_a_restart(rig: Rig) {
    rig.reshape(shapes(100)).await;
    let id = rig.accept(job("{}")).await;
    rig.run("a", succeed(&["0", "1", "2"], &["b"])).await;
    let (parts, bulky) = (rig.take_all("b").await, "7".repeat(3000));
    rig.end(&parts[2], succeed(&[&bulky, "8"], &["c"])).await;
    rig.end(&parts[0], fail(None)).await;
    rig.end(&parts[1], publish("file", HOUR, &["c"])).await;
    assert_eq!(rig.states(id).await, (Failed, vec![Succeeded, Failed, Succeeded, Succeeded]));

    rig.close(None).await.unwrap();
    let rig = rig.reopen().await;
    rig.reshape(shapes(100)).await;
    assert_eq!(rig.retry(id).await.unwrap(), Retried::Done);
    rig.run("b", succeed(&["5"], &["c"])).await;
    let join = rig.take("c").await;
    assert_eq!(&*join.input, r#"{"event":"items.joined","data":{"count":4,"failed":0}}"#);
    assert_eq!(rig.ancestors(join.ticket.item).await.unwrap(), Some(vec![0]));

    let (marks, store) =
        ((job_seq(join.ticket.key), &*join.arrivals.unwrap()), &mut rig.store.clone());
    let (first, has_more) = arrivals::page(store, marks, "", 3).await.unwrap();
    let (rest, has_yet_more) = arrivals::page(store, marks, &first[2].cursor, 3).await.unwrap();
    let all = first.iter().chain(&rest).map(|it| (it.sender, it.brings_outputs, &*it.value));
    let expected = [(1, false, "5"), (2, true, "1"), (3, false, &bulky), (3, false, "8")];
    assert_eq!((Vec::from_iter(all), has_more, has_yet_more), (expected.into(), true, false));
    rig.assert_sound().await;
}

pub async fn each_notice_of_an_item_arrives_whole_and_in_turn(rig: Rig) {
    let b = Stage { on_failure: Some("n".into()), ..before(&["c"]) };
    rig.reshape(shapes_with(100, [("b", b), ("n", before(&["c"]))])).await;
    let id = rig.accept(job("{}")).await;
    rig.run("a", succeed(&["0"], &["b"])).await;
    for values in [["1", "2"], ["3", "4"]] {
        rig.run("b", fail(Some("n"))).await;
        rig.run("n", succeed(&values, &["c"])).await;
        assert_eq!(rig.retry(id).await.unwrap(), Retried::Done);
    }
    rig.run("b", succeed(&["5"], &["c"])).await;
    assert_eq!(joined(&rig, "c").await, (Some(5), strings(&["1", "2", "3", "4", "5"])));
}

pub async fn a_join_waits_for_spooled_values_whose_route_is_gone(rig: Rig) {
    rig.reshape(shapes(3)).await;
    let (id, values) = (rig.accept(job("{}")).await, ["1", "2", "3", "4", "5"]);
    rig.run("a", succeed(&["0"], &["b"])).await;
    let sender = rig.take("b").await;
    assert_eq!(rig.end(&sender, succeed(&values, &["c"])).await, SettleResult::Spooled);
    rig.reshape(shapes_with(3, [("a", before(&["b", "c"])), ("b", before(&[]))])).await;
    while rig.proceed(id).await.unwrap() {}
    assert_eq!(joined(&rig, "c").await, (Some(5), strings(&values)));
}

pub async fn a_value_arrives_though_its_route_went_just_before_the_commit(rig: Rig) {
    let join = Stage { join: Join::ForJob, ..Stage::default() };
    let stages = [("first", before(&[])), ("other", before(&["all"])), ("all", join)];
    rig.reshape(shapes_with(100, stages)).await;
    rig.accept(NewJob { stage: "first".into(), ..job("{}") }).await;
    rig.run("first", succeed(&["1"], &["all"])).await;
    assert_eq!(joined(&rig, "all").await, (Some(1), strings(&["1"])));
}

pub async fn a_notice_that_a_retry_voids_sets_off_no_join(rig: Rig) {
    let join = Stage { join: Join::ForEach("a".into()), join_empty: true, ..Stage::default() };
    let first = Stage { on_failure: Some("a".into()), ..Stage::default() };
    rig.reshape(shapes_with(100, [("first", first), ("c", join)])).await;
    let id = rig.accept(NewJob { stage: "first".into(), ..job("{}") }).await;
    rig.run("first", fail(Some("a"))).await;
    rig.run("a", fail(None)).await;
    assert_eq!(rig.retry(id).await.unwrap(), Retried::Done);
    assert_eq!(rig.states(id).await, (Queued, vec![Queued, Cancelled]));
}
