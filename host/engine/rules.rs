//! The caps and limits in a host's config, as the engine uses them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::compared;
use crate::config::{Config, Limit, Origin, Stage};
use crate::json::Tree;

/// It follows a key's tag where the item's input has no value.
const MISSING: &str = "!";

/// Only the stages that have a cap or a limit are here.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rules(pub BTreeMap<Arc<str>, Arc<Policy>>);

/// What may keep a stage's items from a free slot.
#[derive(Debug, PartialEq)]
pub struct Policy {
    pub per_owner: Option<u32>,
    pub limits: Vec<Rule>,
    /// Differs if any of the limits does.
    pub fingerprint: u32,
}

#[derive(Debug, PartialEq)]
pub struct Rule {
    pub name: Arc<str>,
    pub limit: Limit,
    /// Begins each key that was read through its pointer. None if it has only the one key.
    tag: Option<String>,
}

impl Rules {
    pub fn of(config: &Config) -> Self {
        let policy = |(name, stage): (&String, &Stage)| {
            Some((name.as_str().into(), Arc::new(Policy::of(stage, &config.limits)?)))
        };
        Self(config.stages.iter().filter_map(policy).collect())
    }

    pub fn get(&self, stage: &str) -> Option<&Policy> {
        self.0.get(stage).map(|policy| &**policy)
    }

    pub(super) fn limits_of(&self, stage: &str) -> &[Rule] {
        self.get(stage).map_or(&[], |policy| &policy.limits)
    }

    /// The stages that list the limit.
    pub(super) fn sharing(&self, rule: &Rule) -> impl Iterator<Item = &Arc<str>> {
        let lists = |policy: &Policy| policy.limits.iter().any(|it| it.name == rule.name);
        self.0.iter().filter(move |(_, policy)| lists(policy)).map(|(stage, _)| stage)
    }

    /// The limit key of an item for `stage`, or an empty one. `request` is asked only if need be.
    pub fn key_for<'a>(
        &self,
        stage: &str,
        request: impl FnOnce() -> Option<&'a Tree<'a>>,
        input: &str,
    ) -> Arc<str> {
        let Some(Rule { limit, tag: Some(tag), .. }) = self.get(stage).and_then(Policy::keyed)
        else {
            return Arc::default();
        };
        let value = match (&limit.by, &limit.by_input) {
            (Some(at), _) => compared::text(request(), at),
            (_, at) => compared::text(Tree::parse(input).as_ref(), at.as_deref().unwrap_or("")),
        };
        match value {
            Ok(Some(value)) => format!("{tag}{}", compared::digest(&value)).into(),
            // Only a job that was accepted before the limit can lack it.
            _ if limit.by.is_some() => Arc::default(),
            _ => format!("{tag}{MISSING}").into(),
        }
    }
}

impl Policy {
    fn of(stage: &Stage, all: &BTreeMap<String, Limit>) -> Option<Self> {
        let rule = |name: &String| {
            let limit = all.get(name)?.clone();
            let pointer =
                limit.by.clone().or(limit.by_input.as_ref().map(|at| format!("input{at}")));
            let tag = pointer.map(|at| format!("{:08x}", crc32fast::hash(at.as_bytes())));
            Some(Rule { name: name.as_str().into(), limit, tag })
        };
        let limits = Vec::from_iter(stage.limits.iter().filter_map(rule));
        let (per_owner, fingerprint) =
            (stage.concurrency_per_owner, crc32fast::hash(format!("{limits:?}").as_bytes()));
        (per_owner.is_some() || !limits.is_empty()).then_some(Self {
            per_owner,
            limits,
            fingerprint,
        })
    }

    /// There is at most one.
    pub fn keyed(&self) -> Option<&Rule> {
        self.limits.iter().find(|rule| rule.tag.is_some())
    }

    pub fn paces(&self, origin: &Origin) -> bool {
        self.limits.iter().any(|rule| rule.limit.origins.contains(origin))
    }
}

impl Rule {
    /// What an item with this stored key counts under. Those from before its pointer share a key.
    pub fn key(&self, stored: &Arc<str>) -> Arc<str> {
        let is_own = self.tag.as_ref().is_some_and(|tag| stored.starts_with(tag));
        if is_own { stored.clone() } else { Arc::default() }
    }

    /// Why an item with this stored key can never run, if it cannot.
    pub(super) fn lacks(&self, stored: &Arc<str>) -> Option<String> {
        let at = self.limit.by_input.as_ref().filter(|_| self.key(stored).ends_with(MISSING))?;
        Some(format!("its input has no usable value at {at}, the by_input of limit {}", self.name))
    }
}
