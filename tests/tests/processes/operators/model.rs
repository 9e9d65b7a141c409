//! What each computation of the fixture `operators` must give, with all rows in memory.
//!
//! Times are milliseconds.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub struct Event {
    pub id: u64,
    pub key: Option<u64>,
    pub time: i64,
    /// The watermark that it arrives under.
    pub watermark: i64,
}

impl Event {
    pub fn row(&self) -> Value {
        json!({ "id": self.id, "key": self.key, "time": self.time })
    }

    fn is_on_time(&self) -> bool {
        self.time >= self.watermark
    }

    pub fn joins(&self, other: &Self) -> bool {
        self.key.is_some() && self.key == other.key
    }
}

/// The rows of some windows, and those that had none.
#[derive(Default)]
struct Windows {
    ids: BTreeMap<(Option<u64>, i64, i64), Vec<u64>>,
    late: Vec<Value>,
}

impl Windows {
    /// A row is late if any of its windows has closed. The open ones take it only if it `is_dropped`.
    fn of(events: &[Event], is_dropped: bool, spans_at: impl Fn(i64) -> Vec<Range<i64>>) -> Self {
        let mut windows = Self::default();
        for event in events {
            let mut spans = spans_at(event.time);
            if spans.iter().any(|span| span.end <= event.watermark) {
                windows.late.push(event.row());
                spans.retain(|span| is_dropped && span.end > event.watermark);
            }
            for span in spans {
                windows.ids.entry((event.key, span.start, span.end)).or_default().push(event.id);
            }
        }
        windows
    }

    fn sliding(events: &[Event], size: i64, every: i64, offset: i64, is_dropped: bool) -> Self {
        Self::of(events, is_dropped, |time| {
            let last = (time - offset) / every * every + offset;
            let starts = (0..).map(|back| last - back * every);
            starts.map(|start| start..start + size).take_while(|span| span.end > time).collect()
        })
    }

    fn sessions(events: &[Event], gap: i64) -> Self {
        let mut windows = Self::default();
        for event in events {
            let Event { key, time, watermark, .. } = *event;
            let is_near = |&(own, start, end): &(_, i64, i64)| {
                own == key && start - gap <= time && time <= end
            };
            let near = Vec::from_iter(windows.ids.keys().copied().filter(is_near));
            let meets_a_closed_one = near.iter().any(|&(_, _, end)| end < watermark);
            let is_within_one = near.iter().any(|&(_, start, _)| start <= time);
            if meets_a_closed_one || time + gap < watermark && !is_within_one {
                windows.late.push(event.row());
                continue;
            }

            let mut merged = (key, time, time + gap);
            let mut ids = vec![event.id];
            for session in near {
                merged = (key, merged.1.min(session.1), merged.2.max(session.2));
                ids.extend(windows.ids.remove(&session).unwrap());
            }
            windows.ids.insert(merged, ids);
        }
        windows
    }

    fn rows(&self) -> Vec<Value> {
        let row = |(&(key, start, end), ids): (&(_, i64, i64), _)| json!({ "key": key, "start": start, "end": end, "ids": ids });
        self.ids.iter().map(row).collect()
    }

    /// All keys together, in longer windows.
    fn rolled_up(&self, size: i64, offset: i64) -> Vec<Value> {
        let mut all = BTreeMap::<_, Vec<u64>>::new();
        for ((_, start, _), ids) in &self.ids {
            all.entry((start - offset) / size * size + offset).or_default().extend(ids);
        }
        all.iter().map(|(start, ids)| json!({ "start": start, "ids": ids })).collect()
    }
}

/// The rows that are kept, and those that are too late to be judged.
fn dedupe(events: &[Event], bound: i64) -> (Vec<Event>, Vec<Value>) {
    let mut kept = Vec::<Event>::new();
    let mut late = Vec::new();
    for event in events {
        let is_repeated = |earlier: &Event| {
            earlier.joins(event)
                && (earlier.time - event.time).abs() <= bound
                && earlier.time + 2 * bound >= event.watermark
        };
        if kept.iter().any(is_repeated) {
            continue;
        }
        if event.key.is_some() && event.time + bound < event.watermark {
            late.push(event.row());
        } else {
            kept.push(*event);
        }
    }
    (kept, late)
}

fn in_order(events: &[Event]) -> Vec<Value> {
    let mut events = on_time(events);
    events.sort_by_key(|event| event.time);
    let mut counts = BTreeMap::<_, u64>::new();
    let numbered = events.iter().map(|event| {
        let count = counts.entry(event.key).or_default();
        *count += 1;
        json!({ "id": event.id, "number": count })
    });
    numbered.collect()
}

fn expiring_counts(events: &[Event], ttl: i64) -> Vec<Value> {
    let mut states = BTreeMap::<_, (u64, i64)>::new();
    let numbered = events.iter().map(|event| {
        let now = event.time.max(event.watermark);
        let (count, expiry) = states.entry(event.key).or_default();
        *count = if *expiry <= now { 1 } else { *count + 1 };
        *expiry = (now + ttl).max(*expiry);
        json!({ "id": event.id, "number": count })
    });
    numbered.collect()
}

fn on_time(events: &[Event]) -> Vec<Event> {
    events.iter().copied().filter(Event::is_on_time).collect()
}

fn late(events: &[Event]) -> Vec<Value> {
    events.iter().filter(|event| !event.is_on_time()).map(Event::row).collect()
}

type Pair = (Option<Event>, Option<Event>);

fn full_join(lefts: &[Event], rights: &[Event], bounds: RangeInclusive<i64>) -> Vec<Pair> {
    let lefts = on_time(lefts);
    let rights = on_time(rights);
    let matches = |left: &Event, right: &Event| {
        left.joins(right) && bounds.contains(&(right.time - left.time))
    };
    let mut pairs = Vec::new();
    for left in &lefts {
        let partners = Vec::from_iter(rights.iter().filter(|right| matches(left, right)));
        pairs.extend(partners.is_empty().then_some((Some(*left), None)));
        pairs.extend(partners.into_iter().map(|right| (Some(*left), Some(*right))));
    }
    let alone = rights.iter().filter(|right| !lefts.iter().any(|left| matches(left, right)));
    pairs.extend(alone.map(|right| (None, Some(*right))));
    pairs
}

/// A right row serves each left row that the watermark has not passed when it comes.
fn as_of(lefts: &[Event], rights: &[Event], within: i64) -> Vec<Pair> {
    let pair = |left: Event| {
        let serves = |right: &&Event| {
            left.joins(right)
                && (0..=within).contains(&(left.time - right.time))
                && right.watermark <= left.time
        };
        (Some(left), rights.iter().filter(serves).max_by_key(|right| right.time).copied())
    };
    on_time(lefts).into_iter().map(pair).collect()
}

fn pair_rows(pairs: &[Pair], keeps: impl Fn(&Pair) -> bool) -> Vec<Value> {
    let row = |&(left, right): &Pair| {
        let Event { key, time, .. } = left.or(right).unwrap();
        let id = |event: Event| event.id;
        json!({ "left": left.map(id), "right": right.map(id), "key": key, "time": time })
    };
    pairs.iter().filter(|pair| keeps(pair)).map(row).collect()
}

/// By stream. `midnights` are those of the calendar window's zone.
pub fn outputs(events: &[Event], midnights: &[i64]) -> BTreeMap<&'static str, Vec<Value>> {
    let tumbling = Windows::sliding(events, 10_000, 10_000, 3000, false);
    let uneven = Windows::sliding(events, 3500, 1500, -1000, false);
    let sessions = Windows::sessions(events, 2000);
    let days = Windows::of(events, true, |time| {
        let days = midnights.windows(2).map(|day| day[0]..day[1]);
        days.filter(|day| day.contains(&time)).collect()
    });
    let (unique, dedupe_late) = dedupe(events, 1500);

    let (lefts, rights): (Vec<_>, Vec<_>) = events.iter().partition(|event| event.id % 2 == 0);
    let full = full_join(&lefts, &rights, -500..=1000);
    let joined = full.iter().filter_map(|(left, right)| left.or(*right));
    let never_late = Vec::from_iter(joined.map(|event| Event { watermark: 0, ..event }));
    let has_both = |pair: &Pair| pair.0.is_some() && pair.1.is_some();

    BTreeMap::from([
        ("tumbling", tumbling.rows()),
        ("after_window", tumbling.rolled_up(30_000, 3000)),
        ("tumbling_late", tumbling.late),
        ("sliding", Windows::sliding(events, 40_000, 2000, 0, true).rows()),
        ("uneven", uneven.rows()),
        ("uneven_late", uneven.late),
        ("daily", days.rows()),
        ("session", sessions.rows()),
        ("session_late", sessions.late),
        ("unique", unique.iter().map(Event::row).collect()),
        ("dedupe_late", dedupe_late),
        ("after_dedupe", Windows::sliding(&unique, 10_000, 10_000, 3000, false).rows()),
        ("in_order", in_order(events)),
        ("in_order_late", late(events)),
        ("ttl", expiring_counts(events, 1500)),
        ("inner", pair_rows(&full_join(&lefts, &rights, 1000..=2500), has_both)),
        ("left", pair_rows(&full_join(&lefts, &rights, -3000..=-1000), |pair| pair.0.is_some())),
        ("full", pair_rows(&full, |_| true)),
        ("full_late_lefts", late(&lefts)),
        ("full_late_rights", late(&rights)),
        ("after_join", Windows::sliding(&never_late, 1000, 1000, 0, false).rows()),
        ("as_of", pair_rows(&as_of(&lefts, &rights, i64::MAX), |_| true)),
        ("as_of_late", late(&lefts)),
        ("as_of_late_rights", late(&rights)),
        ("within", pair_rows(&as_of(&lefts, &rights, 2000), has_both)),
    ])
}
