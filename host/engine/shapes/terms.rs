//! Which pipelines' jobs have a flow from their start, and what they keep in it.

use std::sync::Arc;

use super::Terms;
use crate::config::{Config, Graph, Join, Pipeline};
use crate::engine::Rules;
use crate::json::Tree;

impl Terms {
    /// None if its jobs need none. Its `keys` are empty, and name the stages that need one.
    pub fn of(config: &Config, pipeline: &Pipeline) -> Option<Self> {
        let graph = Graph::new(&config.stages);
        let is_join =
            |name: &&str| config.stages.get(*name).is_some_and(|stage| stage.join != Join::No);
        let joins = pipeline.entries().flat_map(|entry| graph.reach(entry)).filter(is_join);
        let made = Vec::from_iter(joins.chain(pipeline.on_end.as_deref()));
        let is_keyed_by_request = |name: &&&str| {
            let mut limits = config.stages.get(**name).into_iter().flat_map(|stage| &stage.limits);
            limits.any(|limit| config.limits.get(limit).is_some_and(|limit| limit.by.is_some()))
        };
        (pipeline.max_items.is_some() || !made.is_empty()).then(|| Self {
            max_items: pipeline.max_items,
            on_end: pipeline.on_end.as_deref().map(Arc::from),
            keys: made
                .iter()
                .filter(is_keyed_by_request)
                .map(|stage| ((*stage).into(), Arc::default()))
                .collect(),
        })
    }

    pub fn for_request<'a>(
        &self,
        rules: &Rules,
        request: impl Fn() -> Option<&'a Tree<'a>>,
    ) -> Self {
        let mut terms = self.clone();
        terms.keys.iter_mut().for_each(|(stage, key)| *key = rules.key_for(stage, &request, ""));
        terms
    }
}
