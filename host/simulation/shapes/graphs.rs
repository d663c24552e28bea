//! Random configs, loaded as an operator's are. A seed keeps each stage's kind, and a reload draws
//! the routes between them anew.

use std::fmt::Write;
use std::sync::Arc;

use fastrand::Rng;

use crate::config::{self, Config, DEFAULT_MAX_ITEMS, Join, Stage};
use crate::engine::{Rules, Shapes};

pub const SIGNALS: [&str; 3] = ["a", "b", "c"];

/// A stage is `s` and its number, and leads only to higher ones.
pub type StageNumber = usize;

pub fn stage_number(name: &str) -> StageNumber {
    name[1..].parse().unwrap()
}

pub struct Graph {
    pub version: usize,
    pub text: String,
    pub config: Config,
    pub shapes: Arc<Shapes>,
    pub rules: Rules,
    /// By stage: a bit for each that its items can lead to. None if the config lacks it.
    leads_to: Vec<Option<u32>>,
    /// Each with its scope.
    pub joins: Vec<(StageNumber, Option<StageNumber>)>,
}

impl Graph {
    pub fn stage(&self, number: StageNumber) -> &Stage {
        &self.config.stages[&format!("s{number}")]
    }

    pub fn leads(&self, from: StageNumber, to: StageNumber) -> bool {
        self.leads_to[from].is_some_and(|bits| bits >> to & 1 == 1)
    }

    pub fn may_lead(&self, from: StageNumber, to: StageNumber) -> bool {
        self.leads_to[from].is_none() || self.leads(from, to)
    }

    /// Its scope, if it is a join.
    pub fn join(&self, stage: StageNumber) -> Option<Option<StageNumber>> {
        self.joins.iter().find(|(join, _)| *join == stage).map(|(_, scope)| *scope)
    }

    pub fn is_whole(&self) -> bool {
        self.leads_to.iter().all(Option::is_some)
    }

    fn new(version: usize, text: String, config: Config, sketch: &Sketch) -> Self {
        let (mut leads_to, mut joins) = (vec![None; sketch.stages.len()], Vec::new());
        for (name, stage) in config.stages.iter().rev() {
            let (number, targets) = (stage_number(name), stage.targets().map(stage_number));
            leads_to[number] =
                Some(targets.fold(0, |bits, it| bits | 1 << it | leads_to[it].unwrap_or(0)));
            match &stage.join {
                Join::No => {}
                Join::ForJob => joins.push((number, None)),
                Join::ForEach(scope) => joins.push((number, Some(stage_number(scope)))),
            }
        }
        let mut shapes = Shapes::of(&config);
        shapes.at_once = sketch.at_once;
        let (shapes, rules) = (Arc::new(shapes), Rules::of(&config));
        Self { version, text, config, shapes, rules, leads_to, joins }
    }
}

/// What no reload changes.
pub struct Sketch {
    stages: Vec<Kind>,
    /// The stage for `on_end`. Those after it are its own.
    end: StageNumber,
    at_once: u32,
}

struct Kind {
    /// With its scope.
    join: Option<Option<StageNumber>>,
    waits: bool,
    /// A bit for each stage, itself included, that could be the scope of a join after it.
    within: u32,
    feeder: Option<StageNumber>,
    settings: String,
}

impl Sketch {
    pub fn new(random: &mut Rng) -> Self {
        let (end, mut stages) = (random.usize(3..8), Vec::<Kind>::new());
        for number in 0..end + random.usize(1..4) {
            let first = if number < end { 0 } else { end };
            let feeder = (number > first)
                .then(|| if random.u8(..4) > 0 { number - 1 } else { random.usize(first..number) });
            let outer = feeder.map_or(0, |feeder| stages[feeder].within);
            let scope =
                random.choice(Vec::from_iter((0..number).filter(|it| outer >> it & 1 == 1)));
            let scope = scope.filter(|_| number > end || random.usize(..end + 2) > number);
            let is_join = feeder.is_some() && random.usize(..10) < 2 + number.min(3);
            let within = if is_join { scope.map_or(0, |it| stages[it].within) } else { outer };
            let waits = random.u8(..6) == 0;
            let settings = if waits { wait(random) } else { plugin(random, number) };
            let (join, within) = (is_join.then_some(scope), within | 1 << number);
            stages.push(Kind { join, waits, within, feeder, settings });
        }
        Self { stages, end, at_once: [2, 4, 6, 11, DEFAULT_MAX_ITEMS][random.usize(..5)] }
    }

    /// With `odd`, it may lack a stage.
    pub fn draw(&self, random: &mut Rng, version: usize, odd: bool) -> Graph {
        let file = tempfile::NamedTempFile::new().unwrap();
        loop {
            let missing = Some(random.usize(1..self.end)).filter(|it| {
                odd && self.stages[*it].join.is_none() && self.scopes() >> it & 1 == 0
            });
            let text = self.text(random, missing);
            std::fs::write(&file, &text).unwrap();
            match config::load(file.path()) {
                Ok(config) => return Graph::new(version, text, config, self),
                Err(error) => assert!(missing.is_some(), "{error}\n{text}"),
            }
        }
    }

    fn scopes(&self) -> u32 {
        self.stages.iter().filter_map(|it| it.join?).fold(0, |bits, scope| bits | 1 << scope)
    }

    /// Whether every join could still fire, with this edge.
    fn allows(&self, from: StageNumber, to: StageNumber) -> bool {
        let needed = self.stages[to].within & self.scopes() & !(1 << to);
        self.stages[from].within & needed == needed
    }

    fn text(&self, random: &mut Rng, missing: Option<StageNumber>) -> String {
        let mut text = String::from(
            "api_token = \"0123456789abcdef0123456789abcdef\"\n[pipelines.p]\nstart = \"s0\"\n",
        );
        if random.u8(..5) < 3 {
            writeln!(text, "on_end = \"s{}\"", self.end).unwrap();
        }
        // As in a real host, only a job whose `max_items` is raised can be big.
        if self.at_once < DEFAULT_MAX_ITEMS {
            writeln!(text, "max_items = {}", [14, 40, 200, 200][random.usize(..4)]).unwrap();
        }
        let present = Vec::from_iter((0..self.stages.len()).filter(|it| Some(*it) != missing));
        let mut edges = Vec::new();
        for &to in &present {
            let feeders = present.iter().copied().filter(|it| *it < to && self.allows(*it, to));
            let feeders = Vec::from_iter(feeders);
            let usual = self.stages[to].feeder.filter(|it| feeders.contains(it));
            let first = usual
                .filter(|_| random.u8(..6) > 0)
                .or_else(|| random.choice(&feeders).copied().filter(|_| to != self.end));
            let others = if to < self.end { 5 } else { 30 };
            let chosen =
                feeders.iter().filter(|it| Some(**it) == first || random.u8(..others) == 0);
            edges.extend(chosen.map(|from| (*from, to)));
        }
        for &number in &present {
            let kind = &self.stages[number];
            let mut targets =
                Vec::from_iter(edges.iter().filter(|it| it.0 == number).map(|it| it.1));
            random.shuffle(&mut targets);
            writeln!(text, "[stages.s{number}]\nnext = [{}]", routes(random, kind, &targets))
                .unwrap();
            let to = random.usize(number..self.stages.len());
            if to > number
                && present.contains(&to)
                && self.stages[to].join.is_none()
                && self.allows(number, to)
            {
                writeln!(text, "on_failure = \"s{to}\"").unwrap();
            }
            if let Some(scope) = kind.join {
                let scope = scope.map_or("true".into(), |scope| format!("\"s{scope}\""));
                let (needs, empty) =
                    (["succeeded", "ended"][random.usize(..2)], random.u8(..3) == 0);
                writeln!(text, "join = {scope}\njoin_needs = \"{needs}\"\njoin_empty = {empty}")
                    .unwrap();
            }
            text += &kind.settings;
        }
        text
    }
}

fn routes(random: &mut Rng, kind: &Kind, targets: &[StageNumber]) -> String {
    let conditions = match kind.waits {
        true => [
            r#""/event" = ["signal.a"]"#,
            r#""/event" = ["wait.timeout", "signal.b"]"#,
            r#""/data/k" = [0]"#,
        ],
        false => {
            [r#""/k" = [0, 1]"#, r#""/k" = [1, "1", 2]"#, r#""/k" = [1.0, 0, 2], "/odd" = [true]"#]
        }
    };
    let (mut routes, mut has_when) = (Vec::new(), false);
    for to in targets {
        match random.usize(..10) {
            luck @ 0..3 => {
                let own = conditions.iter().skip(luck).take(random.usize(1..3));
                routes.extend(own.map(|it| format!(r#"{{ stage = "s{to}", when = {{ {it} }} }}"#)));
                has_when = true;
            }
            3..8 if has_when => routes.push(format!(r#"{{ stage = "s{to}", otherwise = true }}"#)),
            _ => routes.push(format!("\"s{to}\"")),
        }
    }
    routes.join(", ")
}

fn wait(random: &mut Rng) -> String {
    let (names, ms) = (&SIGNALS[random.usize(..2)..2], random.u32(1..600));
    match random.u8(..6) {
        0 => format!("wait = {{ timeout = \"{ms}ms\" }}\n"),
        1 | 2 => format!("wait = {{ for = {names:?} }}\n"),
        3 => format!("wait = {{ for = {names:?}, timeout = \"{ms}ms\" }}\n"),
        _ => format!("wait = {{ for = {names:?}, timeout = \"{ms}ms\", on_timeout = \"emit\" }}\n"),
    }
}

fn plugin(random: &mut Rng, number: StageNumber) -> String {
    let (slots, attempts) = (random.u8(1..5), random.u8(1..3));
    let mut text = format!(
        "plugin = \"p\"\nconcurrency = {slots}\nmax_attempts = {attempts}\nbackoff = \"10ms\"\n"
    );
    if random.u8(..3) == 0 {
        let (size, linger) = (random.u8(2..7), [0, 20, 200][random.usize(..3)]);
        writeln!(text, "batch = {{ size = {size}, linger = \"{linger}ms\" }}").unwrap();
    }
    if random.u8(..5) == 0 {
        writeln!(
            text,
            "limits = [\"l{number}\"]\n[limits.l{number}]\nconcurrency = 2\nby = \"/k\""
        )
        .unwrap();
    }
    text
}
