//! A job's changes as server-sent events.

use super::*;

pub struct Events {
    response: reqwest::Response,
    unread: Vec<u8>,
}

impl Events {
    pub async fn open(base: &str, id: &str) -> Self {
        Self::at(&format!("{base}/api/v1/jobs/{id}/events")).await
    }

    pub async fn at(url: &str) -> Self {
        let response = client().get(url).bearer_auth(TOKEN).send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self { response, unread: Vec::new() }
    }

    /// The next event's name and data, or None once the stream has ended cleanly.
    pub async fn next(&mut self) -> Option<(String, Value)> {
        loop {
            let Some(end) = self.unread.windows(2).position(|pair| pair == b"\n\n") else {
                self.unread.extend(self.response.chunk().await.unwrap()?);
                continue;
            };
            let event = String::from_utf8(self.unread.drain(..end + 2).collect()).unwrap();
            let field = |name| event.lines().find_map(|line| line.strip_prefix(name));
            if let (Some(name), Some(data)) = (field("event: "), field("data: ")) {
                return Some((name.into(), serde_json::from_str(data).unwrap()));
            }
        }
    }

    pub async fn job_when(&mut self, holds: impl Fn(&Value) -> bool) -> Value {
        loop {
            let (name, job) = self.next().await.expect("the stream ended too soon");
            assert_eq!(name, "job");
            if holds(&job) {
                return job;
            }
        }
    }
}

#[tokio::test]
async fn events_follow_a_jobs_progress_live_and_end_with_it() {
    let site = Site::new(&format!("{ONE_STAGE}grants.read = {{ \"/gate\" = \"gate\" }}"));
    site.write("gate/.keep", "");
    let host = site.start().await;
    host.pause("work").await;
    let steps = (1..=2).flat_map(|done| {
        let gate = json!({"do": "wait_for_file", "path": format!("/gate/{done}")});
        [json!({"do": "progress", "done": done, "total": 2}), gate]
    });
    // Line breaks in a request must not break an event.
    let request = format!("{:#}", work(steps.collect())).replace('\n', "\r\n\n");
    let accepted = Reply::to(host.request(Method::POST, "/api/work").body(request)).await;
    let id = text(&accepted.json["id"]);

    let mut events = Events::open(&host.url, id).await;
    assert_eq!(events.next().await.unwrap().1["items"][0]["blocked"], "stage work is paused");
    host.resume("work").await;
    for done in 1..=2 {
        let job = events.job_when(|job| job["items"][0]["progress"]["done"] == done).await;
        assert_eq!(job["state"], "running");
        site.write(&format!("gate/{done}"), "");
    }
    let last = events.job_when(|job| job["state"] == "succeeded").await;
    assert_eq!((&last, events.next().await), (&host.job(id).await, None));

    let mut late = Events::open(&host.url, id).await;
    assert_eq!((late.next().await, late.next().await), (Some(("job".into(), last)), None));
}

#[tokio::test]
async fn a_stream_ends_when_its_job_is_deleted_or_the_host_stops() {
    let site = Site::new(ONE_STAGE);
    let mut host = site.start().await;
    host.pause("work").await;
    let (doomed, kept) =
        (host.submit("work", json!({})).await, host.submit("work", json!({})).await);
    let mut first = Events::open(&host.url, &doomed).await;
    let mut second = Events::open(&host.url, &kept).await;
    first.next().await.unwrap();
    second.next().await.unwrap();

    delete(&host, &doomed).await;
    assert_eq!(first.next().await, Some(("deleted".into(), json!({"id": doomed}))));
    assert_eq!(first.next().await, None);
    assert_problem(&host.get(&format!("/api/v1/jobs/{doomed}/events")).await, 404, &doomed);
    host.stop().await;
    assert_eq!(second.next().await, None);
}
