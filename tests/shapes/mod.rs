//! Routes, joins, waits, reused instances, batches and big jobs.

mod bundle;
mod manual;
mod batches;
mod instances;
mod rehearsal;
