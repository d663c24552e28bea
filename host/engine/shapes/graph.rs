//! The joins and batches in a host's config, as the engine uses them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::config::{Batching, Config, DEFAULT_MAX_ITEMS, Graph, Join, JoinNeeds};

#[derive(Clone, Debug)]
pub struct Shapes {
    /// Each stage, and whether its items can lead to a join.
    stages: BTreeMap<Arc<str>, bool>,
    /// Each comes after those that feed it.
    pub(super) joins: Vec<JoinRule>,
    pub(super) lingering: BTreeMap<Arc<str>, Batching>,
    /// The most items of one job that a commit makes or loads. Beyond that, it works in steps.
    pub at_once: u32,
}

#[derive(Clone, Debug)]
pub(super) struct JoinRule {
    pub stage: Arc<str>,
    /// None for the job.
    pub scope: Option<Arc<str>>,
    pub bears_failures: bool,
    pub runs_empty: bool,
    pub upstream: BTreeSet<Arc<str>>,
}

impl Default for Shapes {
    fn default() -> Self {
        let (stages, joins, lingering) = Default::default();
        Self { stages, joins, lingering, at_once: DEFAULT_MAX_ITEMS }
    }
}

impl Shapes {
    pub fn of(config: &Config) -> Self {
        let (graph, mut shapes) = (Graph::new(&config.stages), Self::default());
        for name in graph.order() {
            let Some(stage) = config.stages.get(name) else { continue };
            shapes.stages.insert(name.into(), false);
            let batch = stage.batch.filter(|batch| !batch.linger.is_zero());
            shapes.lingering.extend(batch.map(|batch| (name.into(), batch)));
            let scope = match &stage.join {
                Join::No => continue,
                Join::ForJob => None,
                Join::ForEach(scope) => Some(scope.as_str().into()),
            };
            let upstream = BTreeSet::from_iter(graph.upstream(name).map(Arc::from));
            shapes.stages.extend(upstream.iter().map(|stage| (Arc::clone(stage), true)));
            shapes.joins.push(JoinRule {
                stage: name.into(),
                scope,
                bears_failures: stage.join_needs == Some(JoinNeeds::Ended),
                runs_empty: stage.join_empty,
                upstream,
            });
        }
        shapes
    }

    /// Nothing lingers in a stage whose plugin takes no batch.
    pub fn batching_where(self: &Arc<Self>, takes_batches: impl Fn(&str) -> bool) -> Arc<Self> {
        let mut shapes = self.clone();
        for stage in self.lingering.keys().filter(|stage| !takes_batches(stage)) {
            Arc::make_mut(&mut shapes).lingering.remove(stage);
        }
        shapes
    }

    /// How many items one step of a chore takes.
    pub fn step(&self) -> u32 {
        self.at_once.div_ceil(5)
    }

    pub(super) fn join(&self, stage: &str) -> Option<&JoinRule> {
        self.joins.iter().find(|join| *join.stage == *stage)
    }

    pub fn leads_to_join(&self, stage: &str) -> bool {
        !self.joins.is_empty() && self.stages.get(stage) == Some(&true)
    }

    pub(super) fn is_scope(&self, stage: &str) -> bool {
        self.joins.iter().any(|join| join.scope.as_deref() == Some(stage))
    }

    /// True too if a reload has removed either: another host may still know the way.
    pub(super) fn may_reach(&self, stage: &str, join: &str) -> bool {
        !self.stages.contains_key(stage)
            || self.join(join).is_none_or(|join| join.upstream.contains(stage))
    }
}
