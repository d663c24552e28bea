//! What a guest can ask of the host, one module for each thing.

pub mod archive;
mod censor;
mod credentials;
mod denial;
pub mod development;
pub mod files;
pub mod http;
mod item;
pub mod limits;
pub mod logs;
pub mod mail;
mod paths;
pub mod read;
pub mod smtp;
mod sockets;
mod spans;
mod throttle;
mod upload;

use wasmtime::Engine;
use wasmtime::component::{HasSelf, Linker};
use wasmtime_wasi::p2::bindings::filesystem::preopens;

use super::bindings::BatchWorker;
use super::guest::Guest;

/// All of WASI 0.2 is linked and refused at run time, since toolchains import much that a
/// plugin's author never uses.
pub fn linker(engine: &Engine) -> wasmtime::Result<Linker<Guest>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    BatchWorker::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
    preopens::add_to_linker::<_, HasSelf<_>>(linker.allow_shadowing(true), |guest| guest)?;
    paths::link(&mut linker)?;
    sockets::link(&mut linker)?;
    Ok(linker)
}
