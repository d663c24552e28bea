//! The parameters that choose jobs, which the list and every bulk action share.

use clap::ValueEnum;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use utoipa::openapi::{Object, Type};

use crate::engine::ShortId;
use crate::engine::waiting::Reason;

pub fn short_id<'de, D: Deserializer<'de>>(from: D) -> Result<Option<ShortId>, D::Error> {
    String::deserialize(from)?.parse().map(Some).map_err(Error::custom)
}

/// All but the one that stands for those of later versions.
pub fn known_reasons() -> Object {
    let names = Reason::value_variants().iter().map(|reason| serde_json::json!(reason));
    Object::builder().schema_type(Type::String).enum_values(Some(names)).build()
}

/// Declares a query that has the filters, and then its own fields. Unknown ones are refused, since a
/// misspelt filter would choose every job; and with `flatten`, serde could not refuse them.
macro_rules! with_filters {
    (pub struct $name:ident { $($own:tt)* }) => {
        #[derive(serde::Deserialize, utoipa::IntoParams)]
        #[into_params(parameter_in = Query)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            #[param(inline)]
            state: Option<crate::engine::State>,
            pipeline: Option<String>,
            /// Jobs with an item in this stage. That is the item which `failing`, `cause` or `waiting` is about; or else with `state`, it is in the same state.
            stage: Option<String>,
            /// The request's value at its pipeline's `owner_by`.
            owner: Option<String>,
            /// Jobs created at or after this time.
            #[serde(default, deserialize_with = "crate::api::extract::time")]
            since: Option<jiff::Timestamp>,
            /// Jobs created before this time.
            #[serde(default, deserialize_with = "crate::api::extract::time")]
            before: Option<jiff::Timestamp>,
            #[param(inline)]
            priority: Option<crate::engine::Priority>,
            /// The name of the schedule that made them.
            schedule: Option<String>,
            idempotency_key: Option<String>,
            /// Jobs whose id begins or ends with these hex digits.
            #[serde(default, deserialize_with = "crate::api::filters::short_id")]
            #[param(value_type = Option<String>, pattern = "^[0-9a-f]{4,32}$")]
            id: Option<crate::engine::ShortId>,
            /// Whether any item has failed, or is in backoff or the attempt after it.
            failing: Option<bool>,
            /// One that `/failures` gave. A page may be empty and still have a `next_cursor`.
            cause: Option<String>,
            /// Why an item waits. A page may be empty and still have a `next_cursor`.
            #[param(schema_with = crate::api::filters::known_reasons)]
            waiting: Option<crate::engine::waiting::Reason>,
            $($own)*
        }

        impl $name {
            fn search(&self) -> Result<crate::pipeline::Search, crate::api::Problem> {
                use crate::store::{Failing, Filter};
                if self.waiting == Some(crate::engine::waiting::Reason::Other) {
                    return Err(crate::api::Problem::bad_request("waiting names no reason; /openapi.json lists them"));
                }
                let filter = Filter {
                    state: self.state,
                    pipeline: self.pipeline.clone(),
                    stage: self.stage.clone(),
                    owner: self.owner.clone(),
                    since: self.since,
                    before: self.before,
                    priority: self.priority,
                    schedule: self.schedule.clone(),
                    idempotency_key: self.idempotency_key.clone(),
                    id: self.id.clone(),
                    failing: self.failing.map(|is| if is { Failing::Any } else { Failing::Not }),
                    unfinished: false,
                };
                Ok(crate::pipeline::Search { filter, waiting: self.waiting, cause: self.cause.clone() })
            }
        }
    };
}

pub(super) use with_filters;
