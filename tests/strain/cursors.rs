//! Any cursor gives the page that follows it, or a 400. The cases are random, from a fixed seed.

use super::*;

on_both_stores!(any_cursor_gives_what_follows_it_or_is_refused);

const COUNT: usize = 12;
const CASES: usize = 120;

fn any_cursor(random: &mut fastrand::Rng) -> String {
    let near_a_limit =
        (1i128 << [24, 31, 32, 39, 40, 63, 64][random.usize(..7)]) + random.i128(-1..2);
    match random.u8(..6) {
        0..3 => random.i64(-1..COUNT as i64 + 3).to_string(),
        3 => near_a_limit.to_string(),
        4 => (-near_a_limit).to_string(),
        _ => (0..random.usize(..4))
            .map(|_| random.choice("01-.ex'é\0".chars().collect::<Vec<_>>()).unwrap())
            .collect(),
    }
}

/// The ids from this cursor to the last page. None if it is refused.
async fn ids_from(
    host: &Host,
    path: &str,
    field: &str,
    mut cursor: String,
    limit: usize,
) -> Option<Vec<Value>> {
    let mut ids = Vec::new();
    loop {
        let query = [("cursor", cursor), ("limit", limit.to_string())];
        let page = Reply::to(host.request(Method::GET, path).query(&query)).await;
        if page.status != 200 {
            assert_problem(&page, 400, "cursor");
            assert!(ids.is_empty(), "it refused a cursor of its own");
            return None;
        }
        let listed = page.json[field].as_array().unwrap();
        ids.extend(listed.iter().map(|entry| entry["id"].clone()));
        assert!(listed.len() <= limit && ids.len() <= COUNT);
        let Some(next) = page.json["next_cursor"].as_str() else { return Some(ids) };
        cursor = next.into();
    }
}

async fn any_cursor_gives_what_follows_it_or_is_refused(store: Store) {
    let deployment = Deployment::new(store, TWO_STAGES);
    let (host, mut jobs) = (deployment.start().await, Vec::new());
    let steps = json!({"dump": [{"do": "emit", "times": COUNT - 1}], "notify": []});
    for _ in 0..COUNT {
        jobs.push(host.run("dump", json!({ "steps": steps })).await["id"].take());
    }
    // With other jobs' items on either side.
    let job = text(&jobs[COUNT / 2]);

    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..CASES {
        let (cursor, limit) = (any_cursor(&mut random), random.usize(3..COUNT + 2));
        let older = |seq: i64| {
            jobs.iter().take(seq.clamp(1, COUNT as i64 + 1) as usize - 1).rev().cloned().collect()
        };
        let found = ids_from(&host, "/api/v1/jobs", "jobs", cursor.clone(), limit).await;
        assert_eq!(found, cursor.parse().ok().map(older), "jobs from {cursor:?}");

        let later = |first: u32| {
            (first..COUNT as u32).map(|number| json!(format!("{job}-{number}"))).collect()
        };
        let found =
            ids_from(&host, &format!("/api/v1/jobs/{job}/items"), "items", cursor.clone(), limit)
                .await;
        assert_eq!(found, cursor.parse().ok().map(later), "items from {cursor:?}");
    }
}
