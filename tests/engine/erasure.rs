//! Deleting a job from SQLite while another process reads the database.

use super::*;
use crate::api::delete;

const PRIVATE: &str = "words that must not outlive their job";

fn is_on_disk(site: &Site) -> bool {
    ["data/drainline.db", "data/drainline.db-wal"].iter().any(|file| {
        let bytes = std::fs::read(site.path(file)).unwrap();
        String::from_utf8_lossy(&bytes).contains(PRIVATE)
    })
}

#[tokio::test]
async fn a_delete_waits_for_a_reader_and_other_writes_do_not() {
    let deployment = Deployment::new(Store::Sqlite, &fan_config());
    let host = deployment.start().await;
    let job = host.run("work", json!({"note": PRIVATE})).await;
    let id = text(&job["id"]);
    assert!(is_on_disk(&deployment.site));

    let reader = deployment.sqlite();
    reader.execute_batch("BEGIN").unwrap();
    assert_eq!(reader.query_row("SELECT count(*) FROM jobs", (), |row| row.get(0)), Ok(1));
    let mut deleting = std::pin::pin!(delete(&host, id));
    let other_writes = async {
        let path = format!("/api/v1/jobs/{id}");
        until("the job to go", async || host.get(&path).await.status == 404).await;
        for _ in 0..10 {
            let_time_pass(&host, 150).await;
        }
    };
    tokio::select! {
        reply = &mut deleting => panic!("it answered {} with the reader open", reply.status),
        () = other_writes => {}
    }

    drop(reader);
    assert_eq!(deleting.await.status, 204);
    assert!(!is_on_disk(&deployment.site));
}
