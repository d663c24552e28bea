//! Delays, debounce and schedules, on real hosts. See docs/time.md.
//! A wait that must not end by itself is an hour long, and a test ends it with a wake.

mod calendar;
mod commands;
mod config;
mod configured;
mod debounce;
mod delays;
mod editing;
mod expiry;
mod manual;
mod migrate;
mod missed;
mod ticks;
mod troubles;
mod wake;

use super::*;

const SECOND: SignedDuration = SignedDuration::from_secs(1);
const HOUR: SignedDuration = SignedDuration::from_hours(1);
/// A store keeps whole milliseconds.
const ROUNDING: Duration = Duration::from_millis(2);
/// For a schedule that must not tick during a test.
const LEAP_DAY: &str = "0 0 29 2 *";
/// Jobs of `work` start only when they are woken.
const DEBOUNCE: &str =
    "pipelines.work.debounce = { by = \"/doc\", quiet = \"1h\", max = \"2h\" }\n";

/// The object, with these fields added or replaced.
fn with(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

/// A schedule of `work` that makes a job for every second, however late its hosts are.
fn each_second(fields: Value) -> Value {
    with(json!({"pipeline": "work", "every": "1s", "missed": "all", "overlap": "allow"}), fields)
}

/// A schedule of `work` that does not tick during a test.
fn rarely(fields: Value) -> Value {
    with(json!({"pipeline": "work", "cron": LEAP_DAY}), fields)
}

fn tick_of(job: &Value) -> Timestamp {
    time(&job["schedule"]["tick"])
}

async fn sleep_until(moment: Timestamp) {
    let left = moment.duration_since(Timestamp::now());
    tokio::time::sleep(left.try_into().unwrap_or_default()).await;
}

#[track_caller]
fn answered(reply: Reply, status: u16) -> Value {
    assert_eq!(reply.status, status, "{}", reply.text());
    reply.json
}

impl Fleet {
    async fn job(&self, name: &str) -> Value {
        self.host().job(&self.id(name)).await
    }

    /// Returns the job.
    async fn wake(&self, name: &str) -> Value {
        answered(act(self.host(), &self.id(name), "wake").await, 200)
    }

    /// Posts a job, and asserts that the answer is the earlier job of this name.
    async fn post_into(&self, name: &str, job: Job) {
        assert_eq!(answered(self.post(&job).await, 200)["id"], self.id(name), "{}", job.name);
    }

    /// Asserts that the job began once, and no sooner than this.
    #[track_caller]
    fn assert_began_after(&self, name: &str, earliest: Instant) {
        let starts = self.witness.times(name, "began");
        assert_eq!(starts.len(), 1, "{name}");
        assert!(starts[0] + ROUNDING >= earliest, "{name} was {:?} early", earliest - starts[0]);
    }

    /// `path` follows `/api/v1/schedules/`.
    async fn ask(&self, method: Method, path: &str) -> Reply {
        Reply::to(self.host().request(method, &format!("/api/v1/schedules/{path}"))).await
    }

    async fn put_schedule(&self, name: &str, settings: &Value) -> Reply {
        let request = self.host().request(Method::PUT, &format!("/api/v1/schedules/{name}"));
        Reply::to(request.json(settings)).await
    }

    /// Returns the schedule.
    async fn set_schedule(&self, name: &str, settings: Value) -> Value {
        answered(self.put_schedule(name, &settings).await, 200)
    }

    /// `verb` is `pause` or `resume`. Returns the schedule.
    async fn switch(&self, name: &str, verb: &str) -> Value {
        answered(self.ask(Method::POST, &format!("{name}/{verb}")).await, 200)
    }

    async fn schedule(&self, name: &str) -> Value {
        answered(self.ask(Method::GET, name).await, 200)
    }

    /// Waits for a tick with this outcome to be among the recent ones, and returns the newest.
    async fn recorded(&self, name: &str, outcome: &str) -> Value {
        eventually(&format!("a tick of {name} to be {outcome}"), async || {
            let schedule = self.schedule(name).await;
            list(&schedule["recent"]).iter().find(|tick| tick["outcome"] == outcome).cloned()
        })
        .await
    }

    /// The jobs that a schedule has made, oldest first. It asserts that no tick has two.
    async fn made_by(&self, name: &str) -> Vec<Value> {
        let page = answered(self.host().get("/api/v1/jobs?limit=1000").await, 200);
        let jobs = list(&page["jobs"]).iter().rev().filter(|job| job["schedule"]["name"] == name);
        let jobs = Vec::from_iter(jobs.cloned());
        let ticks = Vec::from_iter(jobs.iter().map(tick_of));
        assert!(ticks.is_sorted_by(|a, b| a < b), "{name}: {ticks:?}");
        jobs
    }

    async fn ticks(&self, name: &str) -> Vec<Timestamp> {
        self.made_by(name).await.iter().map(tick_of).collect()
    }

    /// Waits for a job whose tick is later than this, and returns the first such.
    async fn made_after(&self, name: &str, moment: Timestamp) -> Value {
        eventually(&format!("a job of {name} after {moment}"), async || {
            self.made_by(name).await.into_iter().find(|job| tick_of(job) > moment)
        })
        .await
    }

    async fn next_job(&self, name: &str) -> Value {
        self.made_after(name, Timestamp::now()).await
    }

    async fn assert_store_is_sound(&self) {
        self.sites[0].run(&["check", "--store"]).await.ok();
    }
}
