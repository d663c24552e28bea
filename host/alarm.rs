//! Something that is wrong with a host until further notice. Each change is logged once.

use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone, Debug)]
pub struct Trouble {
    /// For anyone to see.
    pub what: &'static str,
    /// It may name paths and addresses, so it is for the log and for those who hold the token.
    pub cause: String,
}

impl std::fmt::Display for Trouble {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.what, self.cause)
    }
}

#[derive(Clone, Default)]
pub struct Alarm(Arc<Mutex<Option<Trouble>>>);

impl Alarm {
    pub fn raise(&self, what: &'static str, cause: impl Into<String>) {
        let trouble = Trouble { what, cause: cause.into() };
        if self.0.lock().replace(trouble.clone()).is_none_or(|before| before.what != what) {
            tracing::warn!("{trouble}");
        }
    }

    pub fn clear(&self, news: &str) {
        if self.0.lock().take().is_some() {
            tracing::info!("{news}");
        }
    }

    pub fn trouble(&self) -> Option<Trouble> {
        self.0.lock().clone()
    }
}
