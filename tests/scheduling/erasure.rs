//! `DELETE /api/v1/owners/{owner}`

use super::*;

on_both_stores!(
    it_stops_their_work_and_removes_all_that_they_had,
    it_outlasts_a_kill_and_spares_their_newer_jobs,
);

fn write() -> Value {
    json!({"do": "write", "name": "export.txt", "text": "private"})
}

pub async fn erase(fleet: &Fleet, owner: &str) {
    let request = fleet.host().request(Method::DELETE, &format!("/api/v1/owners/{owner}"));
    assert_eq!(Reply::to(request).await.status, 202);
}

pub async fn erased(fleet: &Fleet, owner: &str) {
    until("the erasure", async || fleet.owner(owner).await["erasing"] == false).await;
}

async fn ids_of(fleet: &Fleet, owner: &str) -> Value {
    each(&fleet.host().get(&format!("/api/v1/jobs?owner={owner}")).await.json["jobs"], "id")
}

fn stored_parts(fleet: &Fleet) -> usize {
    let local = || files_under(&fleet.sites[0].path("data/artifacts")).len();
    fleet.cluster.as_ref().map_or_else(local, |cluster| cluster.stored_parts())
}

async fn it_stops_their_work_and_removes_all_that_they_had(store: Store) {
    let fleet = Fleet::start(store, "pipelines.other.order_by = \"/doc\"").await;
    fleet.run(job("kept").of("bob").then(write())).await;
    fleet.run(job("done").of("alice").then(write())).await;
    let artifact = fleet.host().job(&fleet.id("done")).await["artifacts"][0].take();
    let edit = |name, owner| job(name).of(owner).to("other").with("doc", 1);
    let saved = edit("running", "alice").then(write()).then(json!({"do": "checkpoint"}));
    fleet.begin(saved.then(json!({"do": "sleep"}))).await;
    fleet.submit_in_turn([edit("queued", "alice"), edit("behind", "bob")]).await;
    fleet.set_owner("alice", json!({"weight": 5, "paused": true})).await;

    erase(&fleet, "alice").await;
    fleet.succeeded("behind").await;
    erased(&fleet, "alice").await;
    assert_eq!(fleet.witness.starts(), ["kept", "done", "running", "behind"]);
    assert_eq!(ids_of(&fleet, "alice").await, json!([]));
    assert_eq!(follow(fleet.host(), &artifact).await.status, 410);
    assert_eq!(
        fleet.host().get("/api/v1/owners").await.json,
        json!({"owners": [], "running": {}, "all_running": 0})
    );
    until("her files to go", async || stored_parts(&fleet) == 1).await;
    assert_eq!(ids_of(&fleet, "bob").await, json!([fleet.id("behind"), fleet.id("kept")]));
}

/// Keeps an erasure from ending, or lets it.
fn refuse_deletes(fleet: &Fleet, refuse: bool) {
    let trigger = "CREATE TRIGGER test_refusal BEFORE DELETE ON jobs FOR EACH ROW";
    if let Some(cluster) = &fleet.cluster {
        let create = format!(
            "CREATE FUNCTION test_refusal() RETURNS trigger LANGUAGE plpgsql
             AS $$ BEGIN RAISE 'refused by the test'; END $$;
             {trigger} EXECUTE FUNCTION test_refusal()"
        );
        cluster.sql(if refuse { &create } else { "DROP FUNCTION test_refusal CASCADE" });
    } else {
        let create = format!("{trigger} BEGIN SELECT raise(ABORT, 'refused by the test'); END");
        let database = rusqlite::Connection::open(fleet.sites[0].path("data/drainline.db"));
        let sql = if refuse { &create } else { "DROP TRIGGER test_refusal" };
        database.unwrap().execute_batch(sql).unwrap();
    }
}

async fn it_outlasts_a_kill_and_spares_their_newer_jobs(store: Store) {
    let mut fleet = Fleet::of_one(store, SHORT_LEASE).await;
    fleet.run(job("done").of("alice").then(write())).await;
    fleet.set_owner("alice", json!({"paused": true})).await;
    for _ in 0..6 {
        fleet.submit_at_once(vec![job("old").of("alice"); 50]).await;
    }

    refuse_deletes(&fleet, true);
    erase(&fleet, "alice").await;
    assert_eq!(fleet.park(job("new").of("alice"), "paused").await["name"], "alice");
    fleet.run(job("bob").of("bob")).await;
    let owner = fleet.owner("alice").await;
    assert_eq!([&owner["erasing"], &owner["paused"]], [true, false]);
    fleet.kill().await;
    refuse_deletes(&fleet, false);
    fleet.start_again().await;
    fleet.succeeded("new").await;
    // Her new job waited for the erasure, so that is over.
    assert_eq!(fleet.owner("alice").await["erasing"], false);
    assert_eq!(ids_of(&fleet, "alice").await, json!([fleet.id("new")]));
    assert_eq!(fleet.witness.starts(), ["done", "bob", "new"]);
    until("her files to go", async || stored_parts(&fleet) == 0).await;
}
