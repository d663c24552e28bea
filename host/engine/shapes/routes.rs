//! Which of a stage's `next` stages each emitted value goes to.

use crate::config::{Route, Stage};
use crate::json::Tree;

/// Pairs of a value's place and one in `Stage::next_stages`, in order. None if all go to all.
pub fn route(stage: &Stage, emitted: &[String]) -> Option<Vec<(u32, u32)>> {
    if stage.next.iter().all(Route::is_plain) {
        return None;
    }
    let conditions = stage.next.iter().flat_map(|route| route.when.iter().flatten());
    let texts =
        conditions.map(|(_, values)| Vec::from_iter(values.iter().map(|it| it.to_string())));
    let texts = Vec::from_iter(texts);
    let mut lists =
        texts.iter().map(|list| Vec::from_iter(list.iter().filter_map(|it| Tree::parse(it))));
    let mut parsed =
        |route: &'_ Route| Vec::from_iter(route.when.iter().flatten().filter_map(|_| lists.next()));
    let routes = Vec::from_iter(stage.next.iter().map(|route| (route, parsed(route))));

    let (targets, mut pairs) = (Vec::from_iter(stage.next_stages()), Vec::new());
    for (number, value) in (0..).zip(emitted) {
        let value = Tree::parse(value);
        let holds = |(at, list): (&String, &Vec<Tree<'_>>)| {
            value.as_ref().and_then(|value| value.at(at)).is_some_and(|found| list.contains(found))
        };
        let matches = routes.iter().map(|(route, lists)| {
            route.when.as_ref().is_some_and(|when| when.keys().zip(lists).all(holds))
        });
        let matches = Vec::from_iter(matches);
        let is_left = !matches.contains(&true);
        for (place, target) in (0..).zip(&targets) {
            let takes = |(route, matches): (&Route, &bool)| {
                route.stage == *target
                    && (*matches || route.is_plain() || (route.otherwise && is_left))
            };
            pairs.extend(stage.next.iter().zip(&matches).any(takes).then_some((number, place)));
        }
    }
    Some(pairs)
}
