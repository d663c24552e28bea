//! Routes, joins, waits, reused instances, batches and big jobs.

mod batches;
mod big;
mod bundle;
mod config;
mod ending;
mod failures;
mod instances;
mod joins;
mod links;
mod manual;
mod reading;
mod rehearsal;
mod reloads;
mod rig;
mod routes;
mod signals;
mod stops;
mod waits;
