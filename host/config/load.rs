//! Reads a config file, and turns any mistake into a message with its line.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{io, iter};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde::de::value::{Error as ValueError, MapDeserializer};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::file::{Mistake, read_text};
use super::{Config, Credential, Mask, Secret, Stage, references, validate};

/// A mistake of the operator's; the process exits with status 2. It never quotes the file,
/// whose lines may hold credentials.
#[derive(Debug, PartialEq)]
pub struct ConfigError(pub String);

impl std::fmt::Display for ConfigError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ConfigError {}

pub fn load(path: &Path) -> Result<Config, ConfigError> {
    load_with(path, parse)
}

/// One top-level string, for a client, which need not be able to read the other references.
pub fn load_string(path: &Path, key: &str) -> Result<Option<Secret>, ConfigError> {
    load_with(path, |text, base| {
        let mut root = DeTable::parse(text)?;
        keep_only(root.get_mut(), &[key]);
        references::resolve(root.get_mut(), base)?;
        Ok(BTreeMap::<String, Secret>::deserialize(toml::de::Deserializer::from(root))?.remove(key))
    })
}

/// What the commands that manage plugins need of a config, whose secrets they need not be able to read.
pub struct PluginPlaces {
    pub plugins_dir: PathBuf,
    pub data_dir: PathBuf,
    /// Each stage's plugin, by the stage's name.
    pub used: BTreeMap<String, String>,
}

impl PluginPlaces {
    pub fn stages_of(&self, plugin: &str) -> Vec<&str> {
        self.used.iter().filter(|(_, it)| *it == plugin).map(|(stage, _)| &**stage).collect()
    }
}

pub fn load_plugin_places(path: &Path) -> Result<PluginPlaces, ConfigError> {
    #[derive(Deserialize)]
    struct Places {
        plugins_dir: Option<PathBuf>,
        data_dir: Option<PathBuf>,
        #[serde(default)]
        stages: BTreeMap<String, BTreeMap<String, String>>,
    }

    let Places { plugins_dir, data_dir, stages } = load_with(path, |text, base| {
        let mut root = DeTable::parse(text)?;
        refuse_unknown_keys::<Config>(root.get_ref())?;
        keep_only(root.get_mut(), &["plugins_dir", "data_dir", "stages"]);
        let stages = root.get_mut().get_mut("stages").and_then(as_table);
        let stages = stages.into_iter().flat_map(DeTable::iter_mut);
        for stage in stages.filter_map(|(_, stage)| as_table(stage)) {
            refuse_unknown_keys::<Stage>(stage)?;
            keep_only(stage, &["plugin"]);
        }
        references::resolve(root.get_mut(), base)?;
        Ok(Places::deserialize(toml::de::Deserializer::from(root))?)
    })?;
    let (default, base) = (Config::default(), path.with_file_name(""));
    let used = stages.into_iter().filter_map(|(name, mut it)| Some((name, it.remove("plugin")?)));
    Ok(PluginPlaces {
        plugins_dir: base.join(plugins_dir.unwrap_or(default.plugins_dir)),
        data_dir: base.join(data_dir.unwrap_or(default.data_dir)),
        used: used.collect(),
    })
}

/// Tries each key without its value, so that one misspelt or misplaced does not pass for a default.
fn refuse_unknown_keys<T: DeserializeOwned>(table: &DeTable<'_>) -> Result<(), Mistake> {
    for key in table.keys() {
        let alone = MapDeserializer::<_, ValueError>::new(iter::once((&**key.get_ref(), ())));
        let refusal = T::deserialize(alone).err().map(|error| error.to_string());
        if let Some(message) = refusal.filter(|message| message.starts_with("unknown field")) {
            return Err(Mistake::at(key.span().start, message));
        }
    }
    Ok(())
}

fn as_table<'a, 'i>(value: &'a mut Spanned<DeValue<'i>>) -> Option<&'a mut DeTable<'i>> {
    match value.get_mut() {
        DeValue::Table(table) => Some(table),
        _ => None,
    }
}

fn keep_only(table: &mut DeTable<'_>, keys: &[&str]) {
    *table = keys.iter().filter_map(|key| table.remove_entry(*key)).collect();
}

fn load_with<T>(
    path: &Path,
    parse: impl FnOnce(&str, &Path) -> Result<T, Mistake>,
) -> Result<T, ConfigError> {
    let name = path.display();
    let unreadable = |error: io::Error| {
        let missing = error.kind() == io::ErrorKind::NotFound;
        let hint = if missing { "; `drainline init` writes one" } else { "" };
        ConfigError(format!("cannot read the config {name}: {error}{hint}"))
    };
    let text = read_text(path).map_err(unreadable)?;
    let path = std::path::absolute(path).map_err(unreadable)?;
    parse(&text, path.parent().unwrap_or(&path)).map_err(|Mistake { offset, message }| {
        ConfigError(match offset {
            Some(offset) => {
                let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
                format!("{name}, line {line}: {message}")
            }
            None => format!("{name}: {message}"),
        })
    })
}

/// The part of a config that is also wanted before its references are resolved.
#[derive(Deserialize)]
struct Written {
    #[serde(default)]
    stages: BTreeMap<String, WrittenStage>,
}

#[derive(Deserialize)]
struct WrittenStage {
    config: Option<WrittenSettings>,
}

#[derive(Deserialize)]
struct WrittenSettings(#[serde(deserialize_with = "super::values::table_as_json")] Secret);

fn parse(text: &str, base: &Path) -> Result<Config, Mistake> {
    let mut root = DeTable::parse(text)?;
    let written = root.clone();
    let referenced = references::resolve(root.get_mut(), base)?;
    let mask = Mask::new(referenced.clone());
    let masked =
        |mistake: Mistake| Mistake { message: mask.apply(&mistake.message).into(), ..mistake };

    let mut config = Config::deserialize(toml::de::Deserializer::from(root.clone()))
        .map_err(|error| masked(error.into()))?;
    anchor_paths(&mut config, base);
    validate::check(&config).map_err(|(key, why)| {
        masked(Mistake { offset: locate(root.get_ref(), &key), message: format!("{key}: {why}") })
    })?;
    let Written { stages } = Written::deserialize(toml::de::Deserializer::from(written))
        .map_err(|error| masked(error.into()))?;
    for (name, written) in stages {
        if let (Some(stage), Some(settings)) = (config.stages.get_mut(&name), written.config) {
            stage.written_config = settings.0;
        }
    }
    let credentials = config.credentials.values().flat_map(Credential::secrets);
    config.mask = Mask::new(credentials.chain(referenced));
    config.job_ttl = config.job_ttl.max(config.artifact_ttl);
    Ok(config)
}

/// Where a dotted key stands, or else the nearest table around it.
fn locate(table: &DeTable<'_>, key: &str) -> Option<usize> {
    table.iter().find_map(|(name, value)| {
        let rest = key.strip_prefix(name.get_ref().as_ref())?;
        let inner = match (rest.strip_prefix('.'), value.get_ref()) {
            (Some(rest), DeValue::Table(table)) => locate(table, rest),
            _ if rest.is_empty() => None,
            _ => return None,
        };
        inner.or(Some(name.span().start))
    })
}

fn anchor_paths(config: &mut Config, base: &Path) {
    let paths = [&mut config.data_dir, &mut config.plugins_dir]
        .into_iter()
        .chain(&mut config.ca_file)
        .chain(config.smtp.iter_mut().flat_map(|smtp| &mut smtp.ca_file))
        .chain(config.stages.values_mut().flat_map(|stage| stage.grants.read.values_mut()));
    for path in paths {
        *path = base.join(&*path);
    }
    if let Some(folder) = config.artifacts.as_mut().filter(|place| !place.contains("://")) {
        *folder = base.join(&*folder).display().to_string();
    }
}
