//! Loads plugins and runs them in their stage's sandbox.
//!
//! A [`Runtime`] compiles a [`Plugin`] once, a [`Sandbox`] prepares a stage's grants once, and
//! each [`Call`] joins the two in a fresh instance. The [`Library`] follows the plugins folder.

mod bindings;
mod cache;
mod call;
mod capabilities;
mod code;
mod compile;
mod contract;
mod engine;
mod folder;
mod library;
mod runtime;
mod sandbox;
mod shortage;
mod ticker;
mod versions;
mod watch;

pub use crate::engine::GuestExit;
pub use compile::Plugin;
pub use contract::*;
pub use library::{Library, PluginStatus};
pub use runtime::{Running, Runtime};
pub use sandbox::Sandbox;
