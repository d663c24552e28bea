use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

const MINUTE: i64 = 60_000;
const DAY: i64 = 1440 * MINUTE;

fn timetable(cron: &str, zone: &str) -> Timetable {
    Timetable::Cron(parse_cron(cron).unwrap().into(), parse_zone(zone).unwrap())
}

fn ticks(cron: &str, zone: &str, after: &str, count: usize) -> Vec<String> {
    let (table, after) = (timetable(cron, zone), after.parse::<Timestamp>().unwrap());
    let shown = |tick| {
        let at = Timestamp::from_millisecond(tick).unwrap();
        at.display_with_offset(parse_zone(zone).unwrap().to_offset(at)).to_string()
    };
    table.from(table.after(after.as_millisecond())).take(count).map(shown).collect()
}

#[test]
fn a_fixed_time_runs_at_the_end_of_a_gap_and_once_in_a_repeated_hour() {
    assert_eq!(
        ticks("30 2 * * *", "Europe/Berlin", "2027-03-27T12:00:00Z", 2),
        ["2027-03-28T03:00:00+02:00", "2027-03-29T02:30:00+02:00"]
    );
    assert_eq!(
        ticks("30 2 * * *", "Europe/Berlin", "2027-10-30T12:00:00Z", 2),
        ["2027-10-31T02:30:00+02:00", "2027-11-01T02:30:00+01:00"]
    );
    // Its gap is the last hour of a Saturday.
    assert_eq!(
        ticks("30 23 * * sat", "America/Nuuk", "2027-03-26T12:00:00Z", 1),
        ["2027-03-28T00:00:00-01:00"]
    );
}

#[test]
fn an_hourly_schedule_ticks_every_real_hour_through_a_repeated_one() {
    assert_eq!(
        ticks("0 * * * *", "Europe/Berlin", "2027-10-30T23:30:00Z", 3),
        ["2027-10-31T02:00:00+02:00", "2027-10-31T02:00:00+01:00", "2027-10-31T03:00:00+01:00"]
    );
}

#[test]
fn cron_is_taken_as_people_type_it() {
    let same = [
        &[
            "0 0 * * 0",
            "0 0 * * 7",
            "0 0 * * sun",
            "0 0 * * SUNDAY",
            " @Weekly ",
            "00\t0  * * Sun\r\n",
        ][..],
        &["0 9 * * 0,5,6", "0 9 * * 5-7", "0 9 * * FRI-SUN", "0 9 ? * Friday-Sunday"],
        &["0 9 * * *", "0 9 * * mon-sun", "0 9 * * 0-7", "0 9 * * sun-sat"],
        &["0 0 1 1,6 *", "0 0 1 JAN,jun *", "0 0 1 January,June *"],
        &["5,25,45 * * * *", "5/20 * * * *", "5-59/20 * * * *"],
        &["0 0 * * *", "@daily", "@MIDNIGHT"],
    ];
    for spellings in same {
        let of = |cron| ticks(cron, "utc", "2027-01-01T00:00:00Z", 20);
        spellings.iter().for_each(|cron| assert_eq!(of(cron), of(spellings[0]), "{cron:?}"));
    }
}

#[test]
fn a_day_can_be_the_last_or_the_nth_of_its_kind_in_a_month() {
    for (cron, day) in [("0 0 L * *", "28"), ("0 0 * * fri#2", "12"), ("0 0 * * 5L", "26")] {
        let expected = format!("2027-02-{day}T00:00:00+00:00");
        assert_eq!(ticks(cron, "UTC", "2027-02-01T00:00:00Z", 1), [expected]);
    }
}

#[test]
fn a_mistake_is_named() {
    let mistakes = [
        ("0 30 2 * * *", "five fields"),
        ("30 2 * *", "found 4"),
        ("", "found 0"),
        ("@reboot", "the shorthands are"),
        ("0 0 30 2 *", "never comes"),
        ("0 0 31 4,6 *", "never comes"),
        ("60 * * * *", "cannot read the minute"),
        ("0 22-2 * * *", "cannot read the hour"),
        ("0 9 * mon *", "cannot read the month"),
        ("*/90 * * * *", "use `every`"),
        ("*/0 * * * *", "cannot read"),
        ("0 0 * * funday", "cannot read the day of week"),
        ("0 0 * * ß", "cannot read"),
    ];
    for (cron, words) in mistakes {
        let why = parse_cron(cron).unwrap_err();
        assert!(why.contains(words), "{cron:?}: {why}");
    }
    assert!(parse_cron("0 0 29 2 *").is_ok() && parse_cron("0 0 30 2 mon").is_ok());
    for zone in ["Mars/Olympus", "Etc/Unknown", "", "+02:00", "../../etc/passwd"] {
        assert!(parse_zone(zone).unwrap_err().contains("is unknown"));
    }
}

#[test]
fn no_text_makes_the_parser_or_its_search_panic() {
    let mut random = Rng::with_seed(1);
    let pieces = Vec::from_iter("* 0 1 5 7 31 99 300 70000 - , / # l w ? + é mon feb @".split(' '));
    let mut parsed = 0;
    for _ in 0..20_000 {
        let (mut fields, place) = (["1"; 5].map(String::from), random.usize(..5));
        fields[place] =
            (0..random.u8(1..5)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        if let Ok(cron) = parse_cron(&fields.join(" ")) {
            parsed += 1;
            assert!(Timetable::Cron(cron.into(), TimeZone::UTC).after(0).is_some(), "{fields:?}");
        }
    }
    assert!(parsed > 500);
}

/// Half-hour shifts and offsets, gaps and repeats at midnight, a shift of two hours, and a lost day.
const ZONES: [(&str, &str); 11] = [
    ("Europe/Berlin", "2027"),
    ("America/New_York", "2027"),
    ("Australia/Lord_Howe", "2027"),
    ("America/St_Johns", "2009"),
    ("Pacific/Chatham", "2027"),
    ("America/Santiago", "2027"),
    ("America/Havana", "2027"),
    ("America/Nuuk", "2027"),
    ("America/Sao_Paulo", "2017"),
    ("Antarctica/Troll", "2027"),
    ("Pacific/Apia", "2011"),
];

/// One field of a cron line, with the values that it means.
struct Field {
    text: String,
    values: BTreeSet<i8>,
}

impl Field {
    /// `near` is a value to favour, so that the ticks fall around a change of the clocks.
    fn random(random: &mut Rng, (least, most): (i8, i8), near: i8, stars: u8) -> Self {
        let mut pick = || {
            if random.bool() {
                (near + random.i8(-1..=1)).clamp(least, most)
            } else {
                random.i8(least..=most)
            }
        };
        let (a, b) = (pick(), pick());
        let (low, high, step) = (a.min(b), a.max(b), random.usize(2..5));
        let (text, values) = match random.u8(..5 + stars) {
            0 | 1 => (a.to_string(), [a].into()),
            2 => (format!("{a},{b}"), [a, b].into()),
            3 => (format!("{low}-{high}"), (low..=high).collect()),
            4 => (format!("*/{step}"), (least..=most).step_by(step).collect()),
            _ => ("*".into(), (least..=most).collect()),
        };
        Self { text, values }
    }
}

fn matches([minute, hour, day, month, weekday]: &[Field; 5], at: DateTime) -> bool {
    let on_day = day.values.contains(&at.day());
    let on_weekday = weekday.values.contains(&at.weekday().to_sunday_zero_offset());
    let is_either = day.text != "*" && weekday.text != "*";
    minute.values.contains(&at.minute())
        && hour.values.contains(&at.hour())
        && month.values.contains(&at.month())
        && if is_either { on_day || on_weekday } else { on_day && on_weekday }
}

/// Looks at a clock in the zone once a minute.
fn walk(fields: &[Field; 5], zone: &TimeZone, from: i64, to: i64) -> Vec<i64> {
    let is_fixed = fields[..2].iter().all(|field| !field.text.contains('*'));
    let shown = |at| zone.to_datetime(Timestamp::from_millisecond(at).unwrap());
    let (mut ticks, mut latest) = (Vec::new(), shown(from));
    for at in (from + MINUTE..=to).step_by(MINUTE as usize) {
        let (local, mut has_come) = (shown(at), false);
        while latest < local {
            latest += jiff::SignedDuration::from_mins(1);
            has_come |= matches(fields, latest);
        }
        ticks.extend(if is_fixed { has_come } else { matches(fields, local) }.then_some(at));
    }
    ticks
}

#[test]
fn ticks_are_those_of_a_walk_minute_by_minute() {
    let mut near_changes = 0;
    for seed in 0..600 {
        let random = &mut Rng::with_seed(seed);
        let (name, year) = ZONES[seed as usize % ZONES.len()];
        let (zone, new_year) = (parse_zone(name).unwrap(), format!("{year}-01-01T00:00:00Z"));
        let change =
            zone.following(new_year.parse().unwrap()).nth(random.usize(..3)).unwrap().timestamp();
        let local = zone.to_datetime(change - jiff::SignedDuration::from_mins(random.i64(0..2)));
        let fields = [
            Field::random(random, (0, 59), 30, 1),
            Field::random(random, (0, 23), local.hour(), 1),
            Field::random(random, (1, 31), local.day(), 8),
            Field::random(random, (1, 12), local.month(), 40),
            Field::random(random, (0, 6), local.weekday().to_sunday_zero_offset(), 8),
        ];
        let cron = fields.each_ref().map(|field| &*field.text).join(" ");
        let (table, change) = (timetable(&cron, name), change.as_millisecond());
        let (from, to, case) =
            (change - DAY, change + DAY, format!("seed {seed}: {cron:?} in {name}"));
        let expected = walk(&fields, &zone, from, to);
        let found = table.from(table.after(from)).take_while(|tick| *tick <= to);
        assert_eq!(Vec::from_iter(found), expected, "{case}");

        for start in [(); 8].map(|()| change + random.i64(-130 * MINUTE..130 * MINUTE)) {
            let next = expected.iter().copied().find(|tick| *tick > start);
            assert_eq!(
                table.after(start).filter(|tick| *tick <= to),
                next,
                "{case}, after {start}"
            );
        }
        if let Some(first) = expected.first() {
            let most = random.usize(1..120);
            assert_eq!(
                table.last(*first, to, most),
                expected[expected.len().saturating_sub(most)..],
                "{case}"
            );
        }
        near_changes += u32::from(expected.iter().any(|tick| (tick - change).abs() <= 60 * MINUTE));
    }
    assert!(near_changes > 150, "only {near_changes} cases tick near a change of the clocks");
}
