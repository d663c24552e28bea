//! The interface as `worker.wit` states it, and the glue that exports a plugin through it.

// Generated bindings cross the component boundary through raw pointers.
#![allow(unsafe_code)]

use crate::item::millis;
use crate::{Failure, Item, Outcome, Result};
use drainline::plugin::host;

// Only `export!` declares this world. `crate::batch` has the glue of `run-batch`.
wit_bindgen::generate!({
    world: "batch-worker",
    skip: ["run-batch"],
    pub_export_macro: true,
    default_bindings_module: "drainline_sdk::bindings",
});

/// Declares the world that every plugin has. Its code is not used.
#[cfg(target_family = "wasm")]
#[doc(hidden)]
#[allow(dead_code, unused_imports)]
pub mod worker {
    wit_bindgen::generate!({
        world: "worker",
        skip: ["run"],
        with: {
            "drainline:plugin/host@1.1.0": crate::bindings::drainline::plugin::host,
            "drainline:plugin/mail@1.1.0": crate::bindings::drainline::plugin::mail,
            "drainline:plugin/archive@1.1.0": crate::bindings::drainline::plugin::archive,
        },
    });
}

/// Exports `fn(&Item) -> Result<Outcome>` as the plugin's entry point.
#[macro_export]
macro_rules! plugin {
    ($run:path) => {
        const _: fn(&$crate::Item) -> $crate::Result<$crate::Outcome> = $run;

        // Native linkers reject the export's name, and unit tests build natively.
        #[cfg(target_family = "wasm")]
        const _: () = {
            use $crate::bindings::{drainline::plugin::host, exports::drainline::plugin::stage};

            struct Plugin;

            impl stage::Guest for Plugin {
                fn run(item: &host::Item) -> ::core::result::Result<stage::Outcome, host::Failure> {
                    $crate::bindings::call(item, $run)
                }
            }

            // Without LTO, the linker takes the world's declaration only if something refers to it.
            #[used]
            static WORLD: fn() = $crate::bindings::worker::__link_custom_section_describing_imports;

    stage::__export_drainline_plugin_stage_1_1_0_cabi!(Plugin with_types_in stage);
        };
    };
}

#[doc(hidden)]
pub fn call(
    item: &host::Item,
    run: impl FnOnce(&Item) -> Result<Outcome>,
) -> Result<Outcome, host::Failure> {
    let result = run(&Item::new(item));
    if let Err(Failure::Throttled(wait)) = result {
        item.hold_limits(millis(wait));
    }
    verdict(item, result)
}

/// The result as the host takes it. A throttle's limits must be held already.
pub(crate) fn verdict(
    item: &host::Item,
    result: Result<Outcome>,
) -> Result<Outcome, host::Failure> {
    match result {
        Ok(outcome) => Ok(outcome),
        Err(Failure::Permanent(message)) => Err(host::Failure::Permanent(message)),
        Err(Failure::Transient { message, after }) => {
            Err(host::Failure::Transient(host::Retry { message, after_ms: after.map(millis) }))
        }
        Err(Failure::Throttled(wait) | Failure::Postponed(wait)) => {
            item.resume_after(millis(wait));
            Ok(Outcome::Suspended)
        }
    }
}
