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

/// The first line, less what is quoted in it and the words that look like numbers, ids, paths or addresses.
fn gist(message: &str) -> String {
    let line = message.lines().next().unwrap_or_default();
    // In JSON, it is the quoted text that says what is wrong.
    let text =
        if line.contains("{\"") { line.replace(['"', '{', '}', ','], " ") } else { unquoted(line) };
    let words = || text.split_whitespace();
    let general = words().zip([""].into_iter().chain(words()));
    let general = general.filter(|(word, before)| is_status(word, before) || !is_particular(word));
    let gist = Vec::from_iter(general.map(|(word, _)| word).take(WORDS)).join(" ");
    if gist.is_empty() { line.replace(|c: char| c.is_ascii_digit(), "") } else { gist }
}

/// A quotation mark inside a word is an apostrophe, or closes a quotation.
fn unquoted(line: &str) -> String {
    let (mut text, mut open) = (String::new(), None);
    for c in line.chars() {
        match open {
            Some(mark) => open = open.filter(|_| c != mark),
            None if "\"'`".contains(c) && !text.ends_with(char::is_alphanumeric) => open = Some(c),
            None => text.push(c),
        }
    }
    text
}

fn bare(word: &str) -> &str {
    word.trim_matches(|c: char| !c.is_alphanumeric())
}

/// That of a refusal by HTTP or SMTP.
fn is_status(word: &str, before: &str) -> bool {
    let leads =
        ["", "answered", "code", "error", "got", "http", "returned", "said", "status", "with"];
    bare(word).parse::<u16>().is_ok_and(|status| (400..600).contains(&status))
        && (before.ends_with(':') || leads.contains(&before.to_lowercase().as_str()))
}

fn is_particular(word: &str) -> bool {
    let is_file_or_host = bare(word).rsplit_once('.').is_some_and(|(_, end)| end.len() <= 4);
    is_file_or_host || word.contains(|c: char| c.is_ascii_digit() || matches!(c, '/' | '@'))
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
            ("it can't find 'ann'", "it can't find 'bob'"),
            ("row 404 is bad", "row 17 is bad"),
            (r#"{"error":"busy","id":"a1"}"#, r#"{"error":"busy","id":"b2"}"#),
            ("it broke\n  at one", "it broke\n  at another"),
        ] {
            assert_eq!(gist(a), gist(b));
        }
    }

    #[test]
    fn other_words_or_another_status_make_another_cause() {
        for (a, b) in [
            ("the receiver answered 503", "the receiver answered 410"),
            ("the relay refused it: 451", "the relay refused it: 550"),
            ("connection refused.", "connection reset."),
            (r#"it said {"error":"rate_limited"}"#, r#"it said {"error":"invalid_token"}"#),
            ("java.net.SocketTimeoutException", "java.lang.OutOfMemoryError"),
            ("'one'", "'other'"),
        ] {
            assert_ne!(gist(a), gist(b));
        }
    }
}
