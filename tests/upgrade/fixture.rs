//! Loads the fixture into a deployment, and compares a host's answers with those kept beside it.

use std::fs;

use jiff::Timestamp;
use ring::digest::{SHA256, digest};

use crate::support::deployment::{Deployment, Store};
use crate::support::*;

pub struct Fixture {
    pub deployment: Deployment,
    /// What the host that made it answered: `jobs` by name, `stats` and `shutdowns`.
    pub answers: Value,
}

impl Fixture {
    /// No host has opened it yet. Every stage that has an item ready is paused.
    pub async fn load(store: Store) -> Self {
        let folder = source("tests/fixtures/schema-1");
        let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap();
        // One more attempt is what its failed jobs need to succeed.
        let config = read("drainline.toml").replace("max_attempts = 2", "max_attempts = 3");
        let deployment = Deployment::new(store, &config);
        deployment.site.write("password", read("password"));

        let name = deployment.either("sqlite", "postgres");
        let files = folder.join(name).join("files");
        for file in files_under(&files) {
            let copy = deployment.files().join(file.strip_prefix(&files).unwrap());
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(file, copy).unwrap();
        }
        if let Some(cluster) = &deployment.cluster {
            cluster.connect().await.batch_execute(&read("postgres/dump.sql")).await.unwrap();
        } else {
            let database = fs::read(folder.join("sqlite/drainline.db")).unwrap();
            deployment.site.write("data/drainline.db", database);
        }
        let answers = serde_json::from_str(&read(&format!("{name}/answers.json"))).unwrap();
        let fixture = Self { deployment, answers };
        fixture.put_back_plugin().await;
        fixture
    }

    /// The fixture holds no copy of its plugin, so today's build stands in for the one that
    /// wrote its checkpoints.
    async fn put_back_plugin(&self) {
        let wasm = fs::read(source("tests/fixtures/scripted.wasm")).unwrap();
        let new = format!("sha256:{}", hex::encode(digest(&SHA256, &wasm)));
        if let Some(cluster) = &self.deployment.cluster {
            let session = cluster.connect().await;
            let plugin = "UPDATE plugins SET digest = $1, wasm = $2";
            let checkpoints = "UPDATE queue SET checkpoint_digest = $1,
                checkpoint_info = replace(checkpoint_info, checkpoint_digest, $1)
                WHERE checkpoint_digest IS NOT NULL";
            assert_eq!(session.execute(plugin, &[&new, &wasm]).await.unwrap(), 1);
            session.execute(checkpoints, &[&new]).await.unwrap();
        } else {
            let db = self.deployment.sqlite();
            let checkpoints =
                "UPDATE checkpoints SET digest = ?1, info = replace(info, digest, ?1)";
            assert_eq!(db.execute("UPDATE plugins SET digest = ?, wasm = ?", (&new, wasm)), Ok(1));
            db.execute(checkpoints, [&new]).unwrap();
        }
    }

    pub fn job(&self, name: &str) -> &Value {
        &self.answers["jobs"][name]
    }

    pub fn id(&self, name: &str) -> &str {
        text(&self.job(name)["id"])
    }

    pub fn jobs(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.answers["jobs"].as_object().unwrap().iter()
    }

    pub fn schema_version(&self) -> i64 {
        let sql =
            self.deployment.either("PRAGMA user_version", "SELECT max(version) FROM migrations");
        self.deployment.number(sql)
    }

    /// Asserts that every field which the fixture's host gave for its jobs is still the same.
    pub async fn assert_jobs_whole(&self, host: &Host) {
        host.job_when(self.id("killed"), |job| job["state"] == "queued").await;
        for (name, then) in self.jobs() {
            let (mut then, now) = (then.clone(), host.job(self.id(name)).await);
            if name == "killed"
                && self.deployment.cluster.is_some()
                && now["items"][0]["crashes"] == 0
            {
                // The migration may free an older host's claims at no charge, even a dead one's.
                then["items"][0]["crashes"] = 0.into();
            }
            if name == "halfway" {
                // The links of an unfinished job last from when they are made.
                for field in ["url", "expires_at"] {
                    then["artifacts"][0][field] = now["artifacts"][0][field].clone();
                }
            }
            if name == "delayed" {
                // It is worked out from the time left, at each read.
                let due = |job: &Value| text(&job["items"][0]["due_at"]).parse::<Timestamp>();
                let moved = due(&now).unwrap().duration_since(due(&then).unwrap());
                assert!(moved.unsigned_abs() < PATIENCE, "its due_at moved by {moved:#}");
                then["items"][0]["due_at"] = now["items"][0]["due_at"].clone();
            }
            assert_holds(&now, &then, name);
        }
    }
}

/// Equality, except that the objects in `now` may have more fields. `path` names the place.
pub fn assert_holds(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            for (field, then) in then {
                let path = format!("{path}.{field}");
                assert_holds(now.get(field).unwrap_or_else(|| panic!("no {path}")), then, &path);
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            for (index, (now, then)) in now.iter().zip(then).enumerate() {
                assert_holds(now, then, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}
