//! Arrivals, signals and batches, which must be the same in every language.

use super::*;

/// Three of these are more than a call may hold handles for.
const FILES: usize = 700;

/// A join and a batch for `greet`. Its batches start only when they are full.
pub fn stages(url: &str) -> String {
    format!(
        r#"
        [pipelines.join]
        start = "fan"

        [pipelines.batch]
        start = "batch"

        [stages.fan]
        plugin = "scripted"
        next = ["part"]
        config.steps = [{{ do = "fan", count = 3 }}]

        [stages.part]
        plugin = "scripted"
        next = ["contents"]
        publish = false
        config.steps = [
          {{ do = "open_files", count = {FILES} }},
          {{ do = "fan", count = 1, value.part = "{{input.n}}" }},
        ]

        [stages.contents]
        plugin = "greet"
        join = true

        [stages.batch]
        plugin = "greet"
        batch = {{ size = 3, linger = "1h" }}
        backoff = "10ms"
        grants.http = ["{url}"]
        config.url = "{url}""#
    )
}

impl Deployment {
    pub async fn check_shapes(&self) {
        self.check_arrivals().await;
        self.check_signal().await;
        self.check_batch().await;
    }

    async fn check_arrivals(&self) {
        let id = self.host.submit("join", json!({"try": "join"})).await;
        let job = self.host.succeeded(&id).await;
        let listed = String::from_utf8(self.host.download(&job["artifacts"][0]).await).unwrap();
        let lines = Vec::from_iter(listed.lines());
        assert_eq!(lines.len(), 3 * FILES);
        for (part, lines) in lines.chunks(FILES).enumerate() {
            let value = json!({"n": 0, "part": part.to_string()});
            let is_listed = |n| lines.contains(&format!("{value} file-{n}").as_str());
            assert!((0..FILES).all(is_listed), "part {part} has {lines:?}");
        }
    }

    async fn check_signal(&self) {
        self.service.take();
        let id = self.host.submit("greet", json!({"try": "signal"})).await;
        self.host.job_when(&id, |job| job["items"][0]["waiting"]["reason"] == "signal").await;
        let (sent, answer) = (self.service.take_one(), json!({"event": "paid", "data": "12 €"}));
        let reply = Reply::to(client().post(text(&sent.json["callback"])).json(&answer)).await;
        assert_eq!(reply.status, 202, "{}", reply.text());
        let item = &self.host.succeeded(&id).await["items"][0];
        assert_eq!(each(&item["attempts"], "outcome"), json!(["suspended", "succeeded"]));
        assert_eq!(item["emitted"], json!([answer]));
    }

    /// The test's entry point emits the size of its batch.
    async fn check_batch(&self) {
        let users = [json!("Zoé"), json!(1), json!("bob")];
        let [first, bad, last] = self.run_batch(users.map(|user| json!({"user": user}))).await;
        for (job, greeting) in [(first, "Hello, Zoé!\n"), (last, "Hello, bob!\n")] {
            assert_eq!(job["items"][0]["emitted"][0], 3, "{job:#}");
            assert_eq!(self.host.download(&job["artifacts"][0]).await, greeting.as_bytes());
        }
        assert_eq!(each(&bad["items"][0]["attempts"], "outcome"), json!(["failed"]));
        assert_contains(&bad["items"][0]["error"], "bad input: `user`");

        assert_eq!(self.output(json!({"try": "alone"})).await, "Hello, world!\n");
        assert_contains(self.error(json!({"try": "alone", "user": 1}), 1).await, "bad input");
    }

    /// What the batch's one request gets is every item's end.
    pub async fn check_shared_failure(&self) {
        let posts = || [(); 3].map(|()| json!({"try": "post"}));
        for (answer, outcomes) in [
            (Answer::new(429, "").header("retry-after", "0"), json!(["suspended", "succeeded"])),
            (Answer::new(503, ""), json!(["failed", "succeeded"])),
            (Answer::new(404, ""), json!(["failed"])),
        ] {
            self.service.queue([answer]);
            for job in self.run_batch(posts()).await {
                assert_eq!(each(&job["items"][0]["attempts"], "outcome"), outcomes, "{job:#}");
            }
        }
        self.service.take();
    }

    async fn run_batch(&self, requests: [Value; 3]) -> [Value; 3] {
        let (mut ids, mut jobs) = (Vec::new(), Vec::new());
        for request in requests {
            ids.push(self.host.submit("batch", request).await);
        }
        for id in ids {
            jobs.push(self.host.ended(&id).await);
        }
        jobs.try_into().unwrap()
    }
}
