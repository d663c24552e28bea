//! Entry names that Windows, macOS and Linux all unpack to distinct files.

use unicode_normalization::UnicodeNormalization;

use super::Error;
use super::seen::{Seen, Space, fingerprint};
use super::storage::AppendFile;

const MAX_COMPONENT: usize = 255;
/// In UTF-16 units. Windows allows a path 259 by default, the folder that is unpacked into included.
pub const MAX_PATH: usize = 200;
const LONG_PATHS: &str = "long-paths";
const MAX_EXTENSION: usize = 16;

/// Gives out portable and distinct names, for a plugin that drives the host's zip itself.
pub struct Names<F>(Seen<F>);

impl<F: AppendFile> Names<F> {
    /// Takes up the names that the scratch file holds.
    pub fn open(scratch: F) -> Result<Self, Error> {
        Seen::load(scratch).map(Self)
    }

    /// The nearest name to `wanted`. A clash is settled by `~NUMBER`, so give each entry its own number.
    pub fn give(&mut self, wanted: &str, number: u64) -> Result<String, Error> {
        let name = nearest(&self.0, wanted, |round| format!("~{}", number + u64::from(round)));
        claim(&mut self.0, &name)?;
        Ok(name)
    }

    /// Call it before each checkpoint.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.0.log.flush()
    }
}

/// The portable name nearest to `wanted` that clashes with no name given out so far.
pub(super) fn choose(seen: &Seen<impl AppendFile>, wanted: &str) -> String {
    nearest(seen, wanted, hash_of(wanted))
}

/// Settles a clash by a hash rather than by a counter, so that many clashing names cost no more
/// than as many others.
fn hash_of(identity: &str) -> impl Fn(u32) -> String {
    move |round| format!("~{:08x}", (fingerprint(Space::File, identity) as u32).wrapping_add(round))
}

fn nearest(seen: &Seen<impl AppendFile>, wanted: &str, tag: impl Fn(u32) -> String) -> String {
    let is_file = |folded: &str| seen.contains(Space::File, folded);
    let is_taken = |folded: &str| is_file(folded) || seen.contains(Space::Folder, folded);
    let (folders, file) = wanted.rsplit_once('/').map_or((None, wanted), |(a, b)| (Some(a), b));
    let mut parent = String::new();
    for folder in folders.iter().flat_map(|folders| folders.split('/')) {
        parent = extend(&parent, folder, hash_of(folder), MAX_PATH, is_file) + "/";
    }
    let name = extend(&parent, file, &tag, MAX_PATH, is_taken);
    if width(&name) <= MAX_PATH {
        return name;
    }
    let parent = extend("", LONG_PATHS, hash_of(LONG_PATHS), MAX_PATH, is_file) + "/";
    extend(&parent, file, &tag, MAX_PATH - parent.len(), is_taken)
}

fn width(name: &str) -> usize {
    name.chars().map(char::len_utf16).sum()
}

/// Marks a name from [`choose`] as given out.
pub(super) fn claim(seen: &mut Seen<impl AppendFile>, name: &str) -> Result<(), Error> {
    let folded = fold(name);
    seen.insert(Space::File, &folded)?;
    for (end, _) in folded.rmatch_indices('/') {
        if !seen.insert(Space::Folder, &folded[..end])? {
            break;
        }
    }
    Ok(())
}

/// Appends `component` to `parent`. `tag` gives the suffix for each round of a clash.
fn extend(
    parent: &str,
    component: &str,
    tag: impl Fn(u32) -> String,
    room: usize,
    taken: impl Fn(&str) -> bool,
) -> String {
    let mut name = parent.to_owned() + &portable(component, "", room);
    let mut round = 0u32;
    while taken(&fold(&name)) {
        name = parent.to_owned() + &portable(component, &tag(round), room);
        round += 1;
    }
    name
}

/// One path component that every system accepts, with `suffix` before its extension, at most
/// `room` wide.
pub(super) fn portable(component: &str, suffix: &str, room: usize) -> String {
    let forbidden = |c: char| c.is_control() || r#"<>:"/\|?*"#.contains(c);
    let mut clean = component.replace(forbidden, "_");
    if is_device(&clean) {
        clean.insert(0, '_');
    }
    let (stem, extension) = match clean.rfind('.') {
        Some(dot) if dot > 0 && clean.len() - dot <= MAX_EXTENSION => clean.split_at(dot),
        _ => (clean.as_str(), ""),
    };
    let ending = suffix.len() + extension.len();
    let mut stem = &stem[..stem.floor_char_boundary(MAX_COMPONENT - ending)];
    while width(stem) > room - ending {
        stem = &stem[..stem.floor_char_boundary(stem.len() - 1)];
    }
    let mut name = [stem, suffix, extension].concat();
    // Windows drops a final dot or space. This also disarms `.` and `..`.
    if name.is_empty() || name.ends_with(['.', ' ']) {
        name.pop();
        name.push('_');
    }
    name
}

/// Windows opens a device for these names, with any extension.
fn is_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default().trim_end().to_ascii_uppercase();
    match stem.strip_prefix("COM").or_else(|| stem.strip_prefix("LPT")) {
        Some(port) => port.chars().count() == 1 && "0123456789¹²³".contains(port),
        None => ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&stem.as_str()),
    }
}

/// Equal for names that a file system which ignores case or Unicode normalisation takes for one.
pub fn fold(name: &str) -> String {
    if name.is_ascii() {
        return name.to_ascii_lowercase();
    }
    name.nfd()
        .flat_map(char::to_lowercase)
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        .nfd()
        .collect()
}
