//! A stray file that cannot be removed keeps no other from going.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::*;
use crate::api::delete;

on_both_stores!(
    the_sweep_passes_an_entry_that_it_cannot_remove_and_comes_back,
    one_deleted_jobs_stuck_file_keeps_no_others,
);

/// A folder in the place of a part, which not even root can remove as a file.
fn make_stuck(part: &Path) {
    fs::create_dir_all(part).unwrap();
}

/// In one step, so that the host never finds the place empty.
fn make_removable(deployment: &Deployment, part: &Path) {
    let file = deployment.site.path(&uuid::Uuid::new_v4().to_string());
    fs::write(&file, "stray").unwrap();
    renameat_with(CWD, &file, CWD, part, RenameFlags::EXCHANGE).unwrap();
}

/// The folder of a job's first item.
fn item_folder(deployment: &Deployment, job: &str) -> PathBuf {
    let jobs = deployment.files().read_dir().unwrap().next().unwrap().unwrap().path();
    jobs.join(job).join("0")
}

async fn the_sweep_passes_an_entry_that_it_cannot_remove_and_comes_back(store: Store) {
    let deployment = Deployment::new(store, ONE_STAGE);
    deployment.start().await.stop().await;
    let [older, middle, newer] =
        [(); 3].map(|()| item_folder(&deployment, &uuid::Uuid::now_v7().to_string()));
    let stuck = middle.join("1-4");
    make_stuck(&stuck);
    for folder in [&older, &middle, &newer] {
        fs::create_dir_all(folder).unwrap();
        for number in [0, 1, 2, 3, 5, 6, 7, 8] {
            fs::write(folder.join(format!("1-{number}")), "stray").unwrap();
        }
    }

    let host = deployment.start().await;
    host.logged("cannot sweep").await;
    until("the other strays to go", async || files_under(&deployment.files()).is_empty()).await;
    assert!(stuck.exists());
    make_removable(&deployment, &stuck);
    until("the last to go", async || !middle.exists()).await;
}

async fn one_deleted_jobs_stuck_file_keeps_no_others(store: Store) {
    let deployment = Deployment::new(store, ONE_STAGE);
    let host = deployment.start().await;
    let mut stuck = Vec::new();
    for _ in 0..3 {
        let job = host.run("work", work(json!([{"do": "write", "name": "a", "text": "a"}]))).await;
        let part = item_folder(&deployment, text(&job["id"])).join("1-9");
        make_stuck(&part);
        assert_eq!(delete(&host, text(&job["id"])).await.status, 204);
        stuck.push(part);
    }
    make_removable(&deployment, &stuck[1]);
    until("the removable one to go", async || !stuck[1].exists()).await;
    assert!(stuck[0].exists() && stuck[2].exists());
}
