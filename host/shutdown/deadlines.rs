//! Divides `grace` among the API, the stages and the store.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::config::{Graph, Shutdown};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Each counts from the signal.
#[derive(Clone, Copy, Debug)]
pub struct StageTimes {
    pub save: Duration,
    pub interrupt: Duration,
    /// Later stages wait no longer for this one's results to commit.
    pub abandon: Duration,
}

/// The deadlines that a second signal sets, counted from it.
pub struct Hurried {
    pub api: Duration,
    pub stage: StageTimes,
    pub results: Duration,
    pub store: Duration,
    pub exit: Duration,
}

pub const HURRIED: Hurried = Hurried {
    api: ms(300),
    stage: StageTimes { save: ms(0), interrupt: ms(1000), abandon: ms(1100) },
    results: ms(1300),
    store: ms(1800),
    exit: ms(1900),
};

/// When the process exits, whatever is unfinished. The rest of `grace` is for the exit itself.
pub fn exit_time(settings: Shutdown) -> Duration {
    settings.grace - ms(100).min((settings.grace - settings.delay) / 20)
}

pub struct Deadlines<'a> {
    /// For the jobs that were being stored when the door shut.
    pub api: Duration,
    stages: BTreeMap<&'a str, StageTimes>,
    /// For the last results of the stages.
    pub results: Duration,
    /// Not a time but a span: how long responses in flight may take after that.
    pub responses: Duration,
    pub store: Duration,
}

impl<'a> Deadlines<'a> {
    pub fn new(settings: Shutdown, graph: &Graph<'a>) -> Self {
        let span = settings.grace - settings.delay;
        let api = settings.delay + ms(500).min(span / 20);
        let store = exit_time(settings) - ms(20).min(span / 50);
        let responses = ms(100).min(span / 50);
        let results = store - responses - ms(1000).min(span / 10);
        let window = results - ms(500).min(span / 20) - api;

        // A stage's deadline is as far through the window as the stage is along the longest
        // path through it, which puts it at least one share after those of its feeders.
        let (depths, heights) = (graph.depths(), graph.heights());
        let share = window / depths.values().max().map_or(1, |depth| depth + 1);
        let times = |depth: u32, height: u32| {
            let abandon = api + window * (depth + 1) / (depth + 1 + height);
            let interrupt = abandon - ms(100).min(share / 10);
            StageTimes { save: interrupt - ms(3000).min(share / 3), interrupt, abandon }
        };
        let stages = depths.iter().map(|(name, depth)| (*name, times(*depth, heights[name])));
        Self { api, stages: stages.collect(), results, responses, store }
    }

    pub fn stage(&self, name: &str) -> StageTimes {
        self.stages[name]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::config::Stage;

    /// Edges lead from a lower number to a higher one, so there is no cycle.
    fn stages(count: usize, edges: &[(usize, usize, bool)]) -> BTreeMap<String, Stage> {
        let mut stages = vec![Stage::default(); count];
        for (a, b, on_failure) in edges.iter().map(|(a, b, kind)| (a % count, b % count, kind)) {
            let (from, to) = (&mut stages[a.min(b)], format!("s{}", a.max(b)));
            match (a == b, on_failure) {
                (true, _) => {}
                (_, true) => from.on_failure = Some(to),
                (_, false) => from.next.push(to.into()),
            }
        }
        stages
            .into_iter()
            .enumerate()
            .map(|(number, stage)| (format!("s{number}"), stage))
            .collect()
    }

    proptest! {
        #![proptest_config(crate::seeded(1000))]

        #[test]
        fn deadlines_follow_the_graph_and_fit_inside_grace(
            count in 1..30usize,
            edges in prop::collection::vec(any::<(usize, usize, bool)>(), 0..90),
            span in prop_oneof![100..2000u64, 100..86_400_000u64],
            delay in prop_oneof![Just(0), 0..60_000u64],
        ) {
            let settings = Shutdown { grace: ms(delay + span), delay: ms(delay), ..Shutdown::default() };
            let stages = stages(count, &edges);
            let all = Deadlines::new(settings, &Graph::new(&stages));

            prop_assert!(settings.delay < all.api);
            for (name, stage) in &stages {
                let own = all.stage(name);
                prop_assert!(all.api < own.save && own.save < own.interrupt);
                prop_assert!(own.interrupt < own.abandon && own.abandon < all.results);
                for target in stage.targets() {
                    prop_assert!(own.abandon < all.stage(target).save, "{name} feeds {target}");
                }
            }
            prop_assert!(all.results + all.responses < all.store);
            prop_assert!(all.store < exit_time(settings) && exit_time(settings) < settings.grace);
        }
    }
}
