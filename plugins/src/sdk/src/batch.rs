//! Exports a plugin that takes many items in one call.
//!
//! wit-bindgen's code for a list of borrowed handles does not compile, so `run-batch` is lifted and
//! lowered here, by the component model's canonical ABI.

#![allow(unsafe_code)]

use std::cell::RefCell;

use crate::bindings::{drainline::plugin::host, verdict};
use crate::item::millis;
use crate::{Failure, Item, Outcome, Result};

/// One result for each item, in their order. An outer failure is every item's.
pub type BatchResult = Result<Vec<Result<Outcome>>>;

type RunBatch = fn(&[Item]) -> BatchResult;
type Verdict = Result<Outcome, host::Failure>;

/// Exports `fn(&[Item]) -> BatchResult`, for the `batch-worker` world. A stage without `batch` calls
/// it with one item, unless a function for that is named too: `batch_plugin!(run_batch, run)`.
#[macro_export]
macro_rules! batch_plugin {
    ($run_batch:path) => {
        const _: () = {
            fn __run_alone(item: &$crate::Item) -> $crate::Result<$crate::Outcome> {
                $crate::batch::alone(item, $run_batch)
            }
            $crate::batch_plugin!($run_batch, __run_alone);
        };
    };
    ($run_batch:path, $run:path) => {
        const _: fn(&[$crate::Item]) -> $crate::BatchResult = $run_batch;
        const _: fn(&$crate::Item) -> $crate::Result<$crate::Outcome> = $run;

        #[cfg(target_family = "wasm")]
        const _: () = {
            use $crate::bindings::{drainline::plugin::host, exports::drainline::plugin::stage};

            struct Plugin;

            impl stage::Guest for Plugin {
                fn run(item: &host::Item) -> ::core::result::Result<stage::Outcome, host::Failure> {
                    $crate::bindings::call(item, $run)
                }
            }

            #[unsafe(export_name = "drainline:plugin/batch@1.1.0#run-batch")]
            unsafe extern "C" fn __run_batch(handles: *mut u32, count: usize) -> *const u8 {
                unsafe { $crate::batch::export(handles, count, $run_batch) }
            }

    $crate::bindings::export!(Plugin with_types_in $crate::bindings);
        };
    };
}

pub fn alone(item: &Item, run_batch: RunBatch) -> Result<Outcome> {
    match <[_; 1]>::try_from(run_batch(std::slice::from_ref(item))?) {
        Ok([result]) => result,
        Err(results) => {
            Err(Failure::permanent(format_args!("{} results for one item", results.len())))
        }
    }
}

fn call(raw: &[host::Item], run_batch: RunBatch) -> Vec<Verdict> {
    let Some(first) = raw.first() else { return Vec::new() };
    let items = Vec::from_iter(raw.iter().map(Item::new));
    let results = run_batch(&items).unwrap_or_else(|failure| vec![Err(failure); raw.len()]);
    // A batch has one limit key, and each hold waits for the store.
    let throttles = results.iter().filter_map(|result| match result {
        Err(Failure::Throttled(wait)) => Some(*wait),
        _ => None,
    });
    if let Some(wait) = throttles.max() {
        first.hold_limits(millis(wait));
    }
    // A list of the wrong length stays so, for the host to refuse.
    let owners = raw.iter().chain(std::iter::repeat(first));
    owners.zip(results).map(|(item, result)| verdict(item, result)).collect()
}

/// A `result<outcome, failure>` in memory. A tag is one byte, padded to the alignment of `after_ms`.
#[repr(C)]
struct Lowered {
    is_failure: u64,
    case: u64,
    message: [usize; 2],
    has_after: u64,
    after_ms: u64,
}

impl Lowered {
    fn of(verdict: &Verdict) -> Self {
        let (case, message, after) = match verdict {
            Ok(outcome) => (*outcome as u64, "", None),
            Err(host::Failure::Transient(retry)) => (0, retry.message.as_str(), retry.after_ms),
            Err(host::Failure::Permanent(message)) => (1, message.as_str(), None),
        };
        Self {
            is_failure: verdict.is_err().into(),
            case,
            message: [message.as_ptr().expose_provenance(), message.len()],
            has_after: after.is_some().into(),
            after_ms: after.unwrap_or(0),
        }
    }
}

/// What the host reads after the return, kept until the next call. Each field points into the one before.
#[derive(Default)]
struct Answer {
    verdicts: Vec<Verdict>,
    lowered: Vec<Lowered>,
    list: [usize; 2],
}

thread_local! {
    static ANSWER: RefCell<Answer> = RefCell::default();
}

/// # Safety
///
/// The arguments must be those with which the host called `run-batch`.
pub unsafe fn export(handles: *mut u32, count: usize, run_batch: RunBatch) -> *const u8 {
    #[cfg(target_arch = "wasm32")]
    wit_bindgen::rt::run_ctors_once();
    // SAFETY: the host had this allocator make the list, and filled it with handles of items.
    let handles = unsafe { Vec::from_raw_parts(handles, count, count) };
    // SAFETY: as above. Dropping them ends the borrows, which must happen before the return.
    let items = Vec::from_iter(handles.iter().map(|&it| unsafe { host::Item::from_handle(it) }));
    let verdicts = call(&items, run_batch);
    ANSWER.with_borrow_mut(|answer| {
        answer.verdicts = verdicts;
        answer.lowered = answer.verdicts.iter().map(Lowered::of).collect();
        answer.list = [answer.lowered.as_ptr().expose_provenance(), answer.lowered.len()];
        answer.list.as_ptr().cast()
    })
}
