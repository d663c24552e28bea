//! Users' JSON. It is kept as text, and never passes through a parser that would round a number,
//! drop a repeated key or give a key a meaning of its own.

use std::io;

use serde::de::{DeserializeOwned, IgnoredAny, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// Half of what JSON parsers commonly take, since a value travels inside other documents.
pub const MAX_NESTING: usize = 64;

/// The one check of requests and emitted values. The error completes "it is ...".
pub fn check(text: &str) -> Result<(), String> {
    check_within(text, MAX_NESTING)
}

fn check_within(text: &str, levels: usize) -> Result<(), String> {
    serde_json::from_str::<IgnoredAny>(text).map_err(|error| format!("not valid JSON: {error}"))?;
    let mut depth = 0;
    for token in tokens(text) {
        match token {
            "[" | "{" if depth == levels => {
                return Err(format!("nested deeper than {levels} levels"));
            }
            "[" | "{" => depth += 1,
            "]" | "}" => depth -= 1,
            _ => {}
        }
    }
    Ok(())
}

/// The brackets, strings, numbers and words of valid JSON.
fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    const BETWEEN: [char; 6] = [' ', '\t', '\n', '\r', ',', ':'];
    std::iter::from_fn(move || {
        text = text.trim_start_matches(BETWEEN);
        let (bytes, mut escaped) = (text.as_bytes(), true);
        let length = match bytes.first()? {
            b'[' | b']' | b'{' | b'}' => 1,
            b'"' => {
                let closes = |byte: &u8| {
                    let closes = *byte == b'"' && !escaped;
                    escaped = *byte == b'\\' && !escaped;
                    closes
                };
                bytes.iter().position(closes)? + 1
            }
            _ => text.find(|c| BETWEEN.contains(&c) || c == ']' || c == '}').unwrap_or(text.len()),
        };
        let token;
        (token, text) = text.split_at(length);
        Some(token)
    })
}

/// Two are equal if they are the same JSON, however they are spaced, ordered and escaped.
#[derive(Debug, PartialEq)]
pub enum Tree<'a> {
    Leaf(Leaf<'a>),
    List(Box<[Tree<'a>]>),
    /// By key, and of a repeated key only the last. A map would take a hundred times the text.
    Object(Box<[(Vec<u8>, Tree<'a>)]>),
}

/// A string, number or word, as it was written.
#[derive(Debug)]
pub struct Leaf<'a>(&'a str);

impl<'a> Tree<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        // Under a repeated key, stored requests can be twice as deep as `check` allows.
        check_within(text, 2 * MAX_NESTING).ok()?;
        Self::read(&mut tokens(text))
    }

    /// None at a closing bracket.
    fn read(tokens: &mut impl Iterator<Item = &'a str>) -> Option<Self> {
        Some(match tokens.next()? {
            "]" => return None,
            "[" => Self::List(fitted(std::iter::from_fn(|| Self::read(tokens)).collect())),
            "{" => {
                let field = || Some((unescape(tokens.next()?)?, Self::read(tokens)?));
                let mut fields = Vec::from_iter(std::iter::from_fn(field));
                fields.reverse();
                fields.sort_by(|(a, _), (b, _)| a.cmp(b));
                fields.dedup_by(|(a, _), (b, _)| a == b);
                Self::Object(fitted(fields))
            }
            leaf => Self::Leaf(Leaf(leaf)),
        })
    }

    /// What an RFC 6901 pointer names.
    pub fn at(&self, pointer: &str) -> Option<&Self> {
        pointer.split('/').skip(1).try_fold(self, |tree, step| match tree {
            Self::Leaf(_) => None,
            Self::List(values) => {
                values.get(step.parse().ok().filter(|index: &usize| index.to_string() == step)?)
            }
            Self::Object(fields) => {
                let name = step.replace("~1", "/").replace("~0", "~");
                fields.iter().find(|(key, _)| key == name.as_bytes()).map(|(_, value)| value)
            }
        })
    }

    /// None if it holds a number that would lose whole digits, or half a character.
    pub fn exact_value(&self) -> Option<Value> {
        match self {
            Self::Leaf(Leaf(text)) => serde_json::from_str(text).ok().filter(|value: &Value| {
                let is_long = |number: f64| number.abs() >= 2f64.powi(f64::MANTISSA_DIGITS as i32);
                !(value.is_f64() && value.as_f64().is_some_and(is_long))
            }),
            Self::List(values) => values.iter().map(Self::exact_value).collect(),
            Self::Object(fields) => fields
                .iter()
                .map(|(key, value)| Some((str::from_utf8(key).ok()?, value.exact_value()?)))
                .collect(),
        }
    }
}

/// In a block of its own size: the allocator may shrink one in place, and keep the rest.
fn fitted<T>(mut values: Vec<T>) -> Box<[T]> {
    let mut exact = Vec::with_capacity(values.len());
    exact.append(&mut values);
    exact.into()
}

impl PartialEq for Leaf<'_> {
    fn eq(&self, other: &Self) -> bool {
        let (a, b) = (self.0, other.0);
        a == b
            || unescape(a).is_some_and(|a| Some(a) == unescape(b))
            || digits(a).is_some_and(|a| Some(a) == digits(b))
    }
}

/// As bytes, since JSON lets a string hold half of a surrogate pair.
fn unescape(token: &str) -> Option<Vec<u8>> {
    struct Bytes;
    impl Visitor<'_> for Bytes {
        type Value = Vec<u8>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            Ok(bytes.into())
        }
    }
    serde_json::Deserializer::from_str(token).deserialize_bytes(Bytes).ok()
}

/// The sign, significant digits and power of ten of a number that has a fraction or an exponent.
/// An integer has only one spelling.
fn digits(token: &str) -> Option<(bool, String, i64)> {
    let unsigned = token.trim_start_matches('-');
    if !unsigned.starts_with(|c: char| c.is_ascii_digit()) || !token.contains(['.', 'e', 'E']) {
        return None;
    }
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = format!("{whole}{fraction}");
    let power = i64::from(exponent.parse::<i32>().ok()?) + whole.len() as i64
        - all.trim_end_matches('0').len() as i64;
    Some(match all.trim_matches('0') {
        "" => Default::default(),
        significant => (token.starts_with('-'), significant.into(), power),
    })
}

/// Whether two texts are the same JSON.
pub fn same(a: &str, b: &str) -> bool {
    a == b || Tree::parse(a).is_some_and(|a| Some(a) == Tree::parse(b))
}

/// Valid JSON inside another document, which must go through `write` and `read`. The library's
/// `RawValue` cannot hold an object whose first key is `$serde_json::private::RawValue`.
#[derive(Debug)]
pub struct Verbatim(String);

impl Verbatim {
    pub fn new(text: String) -> serde_json::Result<Self> {
        serde_json::from_str::<IgnoredAny>(&text).map(|_| Self(text))
    }

    pub fn null() -> Self {
        Self("null".into())
    }

    pub fn text(&self) -> &str {
        &self.0
    }
}

impl Serialize for Verbatim {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(self.0.as_bytes())
    }
}

impl<'de> Deserialize<'de> for Verbatim {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self(edit_keys(Box::<RawValue>::deserialize(from)?.get(), ['_'], |_| String::new())))
    }
}

pub fn write(to: &mut Vec<u8>, document: &impl Serialize) -> serde_json::Result<()> {
    struct BytesAsTheyAre;
    impl serde_json::ser::Formatter for BytesAsTheyAre {
        fn write_byte_array<W: ?Sized + io::Write>(
            &mut self,
            to: &mut W,
            bytes: &[u8],
        ) -> io::Result<()> {
            to.write_all(bytes)
        }
    }
    document.serialize(&mut serde_json::Serializer::with_formatter(to, BytesAsTheyAre))
}

/// To get that key past the library, each key that could be it gains a `_`, which `Verbatim` takes off.
pub fn read<T: DeserializeOwned>(document: &str) -> serde_json::Result<T> {
    serde_json::from_str(&edit_keys(document, ['$', '\\', '_'], |first| format!("_{first}")))
}

/// Replaces the first character of the keys that begin with one of these.
fn edit_keys<const N: usize>(
    text: &str,
    firsts: [char; N],
    edit: impl Fn(&str) -> String,
) -> String {
    let (mut edited, mut done) = (String::with_capacity(text.len()), 0);
    for token in
        tokens(text).filter(|it| it.strip_prefix('"').is_some_and(|it| it.starts_with(firsts)))
    {
        let start = token.as_ptr().addr() - text.as_ptr().addr();
        if text[start + token.len()..].trim_ascii_start().starts_with(':') {
            edited += &text[done..=start];
            edited += &edit(&token[1..2]);
            done = start + 2;
        }
    }
    edited + &text[done..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn values() -> impl Strategy<Value = Value> {
        let text = r#"[a"\\\[\]{}:, é😀\n/~]{0,5}"#;
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            any::<i16>().prop_map(|number| Value::from(f64::from(number) / 8.0)),
            text.prop_map(Value::from),
        ];
        leaf.prop_recursive(4, 32, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text, inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(values) => 1 + values.iter().map(depth).max().unwrap_or(0),
            Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn a_tree_agrees_with_the_library(a in values(), b in values(), at in "(/[a0-2~]{0,2}){0,2}") {
            let (plain, spaced) = (a.to_string(), format!("{a:#}"));
            let tree = Tree::parse(&spaced).unwrap();
            prop_assert_eq!(tree.exact_value(), Some(a.clone()));
            prop_assert_eq!(tree.at(&at).and_then(Tree::exact_value), a.pointer(&at).cloned());
            prop_assert!(same(&plain, &spaced));
            prop_assert_eq!(same(&plain, &b.to_string()), a == b);
        }

        #[test]
        fn nesting_is_that_of_the_text(value in values(), around in 58..66usize) {
            let text = format!("{}{value}{}", "[".repeat(around), "]".repeat(around));
            prop_assert_eq!(check(&text).is_ok(), around + depth(&value) <= MAX_NESTING);
        }

        #[test]
        fn whatever_is_accepted_can_be_shown(text in r#"[\[\]{}":,\\ u0-2de.-]{0,12}"#, first in r"[$_]|\\u0024") {
            let accepted = check(&text).is_ok();
            prop_assert_eq!(accepted, Tree::parse(&text).is_some());
            if accepted {
                let (odd, mut shown) = (format!(r#"{{"{first}serde_json::private::RawValue" :{text}}}"#), Vec::new());
                write(&mut shown, &[Verbatim::new(odd.clone()).unwrap()]).unwrap();
                let shown = String::from_utf8(shown).unwrap();
                prop_assert_eq!(&shown, &format!("[{odd}]"));
                let [back] = read::<[Verbatim; 1]>(&shown).unwrap();
                prop_assert_eq!(back.text(), odd);
            }
        }
    }

    #[test]
    fn numbers_are_compared_by_their_digits_and_strings_by_their_characters() {
        for (a, b, equal) in [
            ("[123456789012345678901234567890]", "[ 123456789012345678901234567890 ]", true),
            ("123456789012345678901234567890", "123456789012345678901234567891", false),
            ("0.10000000000000000001", "0.1", false),
            ("1.50", "15e-1", true),
            ("100.0", "1E+2", true),
            ("1e999", "10.0e998", true),
            ("-1.5", "1.5", false),
            (r#"{"b":0,"a":1,"a":2}"#, r#"{"a":2,"b":0}"#, true),
            ("-0.0", "0e5", true),
            ("1.0", "\"1.0\"", false),
            (r#"{"\u0061":"\ud800"}"#, r#"{"a":"\uD800"}"#, true),
            (r#""\ud800""#, r#""\ud801""#, false),
            (r#"{"$serde_json::private::RawValue":"1"}"#, "1", false),
        ] {
            assert_eq!(same(a, b), equal, "{a} and {b}");
        }
    }
}
