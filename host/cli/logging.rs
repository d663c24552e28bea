//! Logs, on stderr.

use std::io::{IsTerminal, Write, stderr};

use tracing_subscriber::EnvFilter;

use crate::logs::Sink;

/// They speak only of what goes wrong. A source reports its broker's troubles itself.
const LIBRARIES: &str = "warn,async_nats=off";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// For people.
    Text,
    /// One object a line.
    Json,
}

pub fn init(format: Format) {
    let levels = match std::env::var("DRAINLINE_LOG") {
        // A bare level is for the host alone: libraries would drown it, and log URLs.
        Ok(level) if !level.contains(['=', ',']) && !level.is_empty() => {
            format!("{LIBRARIES},drainline={level},guest={level}")
        }
        Ok(levels) if !levels.is_empty() => levels,
        _ => format!("{LIBRARIES},drainline=info,guest=info"),
    };
    let logs = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(levels))
        .with_writer(|| Sink)
        // Reporting a closed stderr on stderr would panic.
        .log_internal_errors(false);
    match format {
        Format::Json => logs.json().flatten_event(true).init(),
        Format::Text => {
            let colour = stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
            logs.with_target(false).with_ansi(colour).init();
        }
    }
}

/// Reports the error that ends the process.
pub fn last_words(format: Format, error: &anyhow::Error) {
    match format {
        Format::Json => tracing::error!("{error:#}"),
        Format::Text => drop(Sink.write_all(format!("error: {error:#}\n").as_bytes())),
    }
}
