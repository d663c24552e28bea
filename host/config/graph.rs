//! The stages as a graph, with `next` and `on_failure` as its edges.

use std::collections::BTreeMap;

use petgraph::Direction::{self, Incoming, Outgoing};
use petgraph::algo::{has_path_connecting, tarjan_scc};
use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{Dfs, Reversed, Walker};

use super::{Pipeline, Stage};

pub struct Graph<'a>(DiGraphMap<&'a str, ()>);

impl<'a> Graph<'a> {
    pub fn new(stages: &'a BTreeMap<String, Stage>) -> Self {
        let mut graph = DiGraphMap::new();
        for (name, stage) in stages {
            graph.add_node(name.as_str());
            graph.extend(stage.targets().map(|target| (name.as_str(), target)));
        }
        Self(graph)
    }

    /// With only the edges that no failure takes.
    pub fn of_successes(stages: &'a BTreeMap<String, Stage>) -> Self {
        let mut graph = Self::new(stages).0;
        for (name, stage) in stages {
            let is_only_for_failures = |it: &&str| !stage.next_stages().any(|next| next == *it);
            stage
                .on_failure
                .as_deref()
                .filter(is_only_for_failures)
                .and_then(|it| graph.remove_edge(name, it));
        }
        Self(graph)
    }

    /// Any stage of a pipeline can end a job, and so feeds its `on_end`, unless that leads to it.
    pub fn with_ends(mut self, pipelines: &'a BTreeMap<String, Pipeline>) -> Self {
        for Pipeline { start, on_end, .. } in pipelines.values() {
            let Some(end) = on_end else { continue };
            for stage in Vec::from_iter(self.reach(start)) {
                if !has_path_connecting(&self.0, end.as_str(), stage, None) {
                    self.0.add_edge(stage, end, ());
                }
            }
        }
        self
    }

    /// The stages of some cycle, if there is one.
    pub fn cycle(stages: &'a BTreeMap<String, Stage>) -> Option<Vec<&'a str>> {
        let graph = Self::new(stages).0;
        let mut ring = tarjan_scc(&graph)
            .into_iter()
            .find(|group| group.len() > 1 || graph.contains_edge(group[0], group[0]))?;
        ring.sort_unstable();
        Some(ring)
    }

    /// Every stage, each after all that feed it.
    pub fn order(&self) -> Vec<&'a str> {
        tarjan_scc(&self.0).into_iter().flatten().rev().collect()
    }

    pub fn feeders(&self, stage: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.neighbors_directed(stage, Incoming)
    }

    /// This stage, and all that an item in it can lead to.
    pub fn reach(&self, start: &'a str) -> impl Iterator<Item = &'a str> {
        Dfs::new(&self.0, start).iter(&self.0)
    }

    /// The other stages whose items can lead to this one.
    pub fn upstream(&self, stage: &'a str) -> impl Iterator<Item = &'a str> {
        Dfs::new(Reversed(&self.0), stage).iter(Reversed(&self.0)).skip(1)
    }

    /// For each stage, the most stages that an item can pass before it.
    pub fn depths(&self) -> BTreeMap<&'a str, u32> {
        self.longest_paths(self.order().into_iter(), Incoming)
    }

    /// For each stage, the most stages that can follow it.
    pub fn heights(&self) -> BTreeMap<&'a str, u32> {
        self.longest_paths(self.order().into_iter().rev(), Outgoing)
    }

    fn longest_paths(
        &self,
        order: impl Iterator<Item = &'a str>,
        towards: Direction,
    ) -> BTreeMap<&'a str, u32> {
        let mut lengths = BTreeMap::new();
        for stage in order {
            let neighbours = self.0.neighbors_directed(stage, towards);
            let length = neighbours.filter_map(|n| lengths.get(n)).max().map_or(0, |n| n + 1);
            lengths.insert(stage, length);
        }
        lengths
    }
}
