//! A job as a test describes it: a name, an owner, and a script that the witness hears of.

use super::witness::tell;
use super::*;

#[derive(Clone)]
pub struct Job {
    pub name: String,
    pipeline: &'static str,
    query: Vec<String>,
    pub key: Option<String>,
    /// The request, less the script of `stage`.
    request: Value,
    stage: &'static str,
    steps: Vec<Value>,
    is_heard: bool,
}

/// For the pipeline `work`, with no owner and nothing to do.
pub fn job(name: &str) -> Job {
    Job {
        name: name.to_owned(),
        pipeline: "work",
        query: Vec::new(),
        key: None,
        request: json!({}),
        stage: "work",
        steps: Vec::new(),
        is_heard: true,
    }
}

impl Job {
    pub fn of(self, owner: &str) -> Self {
        self.with("user", owner)
    }

    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.request[field] = value.into();
        self
    }

    pub fn priority(self, priority: &str) -> Self {
        self.param("priority", priority)
    }

    pub fn delay(self, delay: &str) -> Self {
        self.param("delay", delay)
    }

    /// The value goes into the URL as it is.
    pub fn param(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.query.push(format!("{name}={value}"));
        self
    }

    /// With this `Idempotency-Key`.
    pub fn keyed(self, key: &str) -> Self {
        Self { key: Some(key.to_owned()), ..self }
    }

    /// Sends it to the pipeline that starts at this stage.
    pub fn to(self, stage: &'static str) -> Self {
        Self { pipeline: stage, stage, ..self }
    }

    /// Sends it through `fan`, so that its script runs in this many items of `work`.
    pub fn times(self, count: usize) -> Self {
        self.through_fan(json!([{"do": "emit", "value": 0, "times": count}]))
    }

    /// Sends it through `fan`, which runs these steps.
    pub fn through_fan(mut self, steps: Value) -> Self {
        self.request["steps"]["fan"] = steps;
        Self { pipeline: "fan", ..self }
    }

    pub fn then(mut self, step: Value) -> Self {
        self.steps.push(step);
        self
    }

    /// It waits for the gate of its own name.
    pub fn gated(self) -> Self {
        let gate = gate_named(&self.name);
        self.then(gate)
    }

    /// It tells the witness nothing, and is the quicker for it.
    pub fn unheard(self) -> Self {
        Self { is_heard: false, ..self }
    }

    pub fn path(&self) -> String {
        let mark = if self.query.is_empty() { "" } else { "?" };
        format!("/api/{}{mark}{}", self.pipeline, self.query.join("&"))
    }

    pub fn request(&self) -> Value {
        let (mut request, mut steps) = (self.request.clone(), self.steps.clone());
        if self.is_heard {
            steps.insert(0, tell(&self.name, "began"));
            steps.push(tell(&self.name, "ended"));
        }
        request["steps"][self.stage] = steps.into();
        request
    }
}
