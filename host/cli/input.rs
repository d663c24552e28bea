//! Arguments that hold JSON or say where it is.

use std::fs::File;
use std::io::{self, Read};

use jiff::Timestamp;

use crate::api::MAX_BODY_SIZE;

/// Reads `@FILE`, stdin for `-`, or else the argument itself. It stops one byte past what a
/// request may hold, which is enough to have it refused.
pub fn read(argument: &str) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = match argument.strip_prefix('@') {
        Some(path) => Box::new(File::open(path)?),
        None if argument == "-" => Box::new(io::stdin()),
        None => Box::new(argument.as_bytes()),
    };
    let mut bytes = Vec::new();
    source.take(MAX_BODY_SIZE as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A time, or so long ago.
pub fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || Timestamp::now().checked_sub(humantime::parse_duration(text).ok()?).ok();
    (text.parse().ok().or_else(ago))
        .ok_or("expected a time such as 2030-01-31T09:00:00Z, or a duration such as 2h")
}
