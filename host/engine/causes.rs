//! Tells failures apart by their cause: the message, less what is particular to one item.

use super::{CallOutcome, History, compared};

/// The rest of a long message seldom tells causes apart.
const WORDS: usize = 24;

/// The last failure of an item.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Failure {
    pub message: String,
    pub reason: Option<String>,
    /// In milliseconds since the Unix epoch. None if no call is on record.
    pub at: Option<i64>,
}

impl Failure {
    /// From a stored history.
    pub fn of(history: &str) -> Self {
        let History { error, calls, .. } = History::parse(history)
            .unwrap_or_else(|why| History { error: Some(why), ..History::default() });
        let call = calls.into_iter().rfind(|call| call.outcome == CallOutcome::Failed);
        Self {
            message: error.unwrap_or_default(),
            at: call.as_ref().map(|it| it.started_ms.saturating_add_unsigned(it.worked_ms)),
            reason: call.and_then(|call| call.reason),
        }
    }

    /// The same for failures that have the same cause.
    pub fn cause(&self) -> String {
        compared::digest(&gist(&self.message))
    }
}

/// It leaves out what is in double quotes, and words that look like numbers, ids, paths or addresses.
/// The status of a refusal by HTTP or SMTP stays.
fn gist(message: &str) -> String {
    let is_general = |word: &&str| {
        let bare = word.trim_matches(|c: char| !c.is_alphanumeric());
        bare.parse::<u16>().is_ok_and(|status| (400..600).contains(&status))
            || !bare.contains(|c: char| c.is_ascii_digit() || matches!(c, '/' | '@' | '.'))
    };
    let unquoted = message.lines().next().unwrap_or_default().split('"').step_by(2);
    Vec::from_iter(unquoted.flat_map(str::split_whitespace).filter(is_general).take(WORDS))
        .join(" ")
}

#[cfg(test)]
mod tests {
    use super::gist;

    #[test]
    fn messages_that_differ_only_in_their_particulars_have_one_cause() {
        for (a, b) in [
            ("no user \"Ann Lee\" in the wiki", "no user \"bob\" in the wiki"),
            ("cannot read a/b.md: denied", "cannot read c.md: denied"),
            ("row 17 is bad (request 9f3a)", "row 20001 is bad (request 77b1)"),
            ("550 ann@example.org is unknown", "550 <bob@example.com> is unknown"),
            ("it broke\n  at one", "it broke\n  at another"),
        ] {
            assert_eq!(gist(a), gist(b));
        }
    }

    #[test]
    fn other_words_or_another_status_make_another_cause() {
        assert_ne!(gist("the receiver answered 503"), gist("the receiver answered 410"));
        assert_ne!(gist("connection refused."), gist("connection reset."));
    }
}
