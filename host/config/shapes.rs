//! The keys that give work its shape: routes, joins, waits and batches.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::values::{self, any_case};

pub const DEFAULT_MAX_ITEMS: u32 = 10_000;
const MAX_SIGNAL_NAME: usize = 100;
/// Of one job's signals, and so of one wait.
pub const MAX_SIGNAL_NAMES: usize = 100;

/// Such a name is safe in a URL's path, and in a mark's.
pub fn check_signal_name(name: &str) -> Result<(), &'static str> {
    let is_good = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.len() <= MAX_SIGNAL_NAME
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    is_good.then_some(()).ok_or(
        "a signal's name has up to 100 letters, digits, _, - and ., and begins with a letter or digit",
    )
}

/// One entry of a stage's `next`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Route {
    pub stage: String,
    /// By JSON pointer: the values that it may lead to.
    #[serde(default, deserialize_with = "conditions")]
    pub when: Option<BTreeMap<String, Vec<Value>>>,
    #[serde(default)]
    pub otherwise: bool,
}

impl Route {
    pub fn is_plain(&self) -> bool {
        self.when.is_none() && !self.otherwise
    }
}

impl From<String> for Route {
    fn from(stage: String) -> Self {
        Self { stage, ..Self::default() }
    }
}

impl<'de> Deserialize<'de> for Route {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct NameOrTable;
        impl<'de> Visitor<'de> for NameOrTable {
            type Value = Route;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a stage's name, or a table with `stage` and `when` or `otherwise`")
            }

            fn visit_str<E>(self, name: &str) -> Result<Route, E> {
                Ok(name.to_owned().into())
            }

            fn visit_map<M: MapAccess<'de>>(self, table: M) -> Result<Route, M::Error> {
                Route::deserialize(MapAccessDeserializer::new(table))
            }
        }
        from.deserialize_any(NameOrTable)
    }
}

fn conditions<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<BTreeMap<String, Vec<Value>>>, D::Error> {
    let expected = |_| {
        Error::custom(r#"expected pointers with lists of values, such as { "/risk" = ["high"] }"#)
    };
    let lists = BTreeMap::<String, Vec<toml::Value>>::deserialize(from).map_err(expected)?;
    let as_json = |(at, list): (_, Vec<_>)| (at, list.into_iter().map(values::json).collect());
    Ok(Some(lists.into_iter().map(as_json).collect()))
}

/// What a stage's `join` says.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Join {
    #[default]
    No,
    ForJob,
    /// For each item of this stage.
    ForEach(String),
}

impl<'de> Deserialize<'de> for Join {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(from)? {
            toml::Value::Boolean(joins) => Ok(if joins { Self::ForJob } else { Self::No }),
            toml::Value::String(scope) => Ok(Self::ForEach(scope)),
            _ => Err(Error::custom("expected true, or the name of an earlier stage")),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JoinNeeds {
    Succeeded,
    Ended,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with `for`, `timeout` or both")]
pub struct Waiting {
    /// None for a sleep.
    #[serde(rename = "for")]
    pub signals: Option<Vec<String>>,
    #[serde(deserialize_with = "values::some_duration")]
    pub timeout: Option<Duration>,
    #[serde(deserialize_with = "some_word")]
    pub on_timeout: Option<OnTimeout>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnTimeout {
    Fail,
    Emit,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `size`, and perhaps `linger`")]
pub struct Batching {
    #[serde(deserialize_with = "values::count")]
    pub size: u32,
    #[serde(default, deserialize_with = "values::duration")]
    pub linger: Duration,
}

pub(super) fn some_word<'de, D: Deserializer<'de>, T: serde::de::DeserializeOwned>(
    from: D,
) -> Result<Option<T>, D::Error> {
    any_case(from).map(Some)
}
