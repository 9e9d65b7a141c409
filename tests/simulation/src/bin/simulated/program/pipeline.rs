//! Running sums, and windows that event-time timers close.

use flow_runtime::prelude::*;
use flow_simulation::model;

use super::{disk, source};

#[flow_message(streams = ["readings"])]
pub struct Reading {
    pub key: u64,
    pub row: u64,
    #[event_time(out_of_orderness = "0s")]
    pub time: u64,
}

#[flow_message(streams = ["totals"])]
struct Total {
    key: u64,
    total: u64,
    run: u64,
}

#[flow_message(streams = ["windows"])]
pub struct Window {
    pub key: u64,
    pub end: u64,
    pub sum: u64,
    pub run: u64,
}

#[flow_computation(id = "meter", key = ["key"])]
pub struct Meter {
    #[state("sum")]
    sum: State<u64>,
    /// Each open window's end and sum.
    #[state("open")]
    open: State<Vec<(u64, u64)>>,
    #[timer("close", event_time)]
    close: Timer,
    totals: Stream<Total>,
    windows: Stream<Window>,
}

impl RowFunction<Reading> for Meter {
    fn on_message(&self, reading: Message<Reading>, out: &mut Output, cx: &Context) -> Result {
        let mut sum = self.sum.get(cx)?;
        let total = sum.unwrap_or(0) + reading.row;
        *sum = Some(total);
        out.emit(self.totals, &Total { key: reading.key, total, run: disk::run() });

        let end = model::window_end(reading.time);
        let mut open = self.open.get(cx)?;
        let open = open.get_or_insert_default();
        match open.iter_mut().find(|(other, _)| *other == end) {
            Some((_, sum)) => *sum += reading.row,
            None => open.push((end, reading.row)),
        }
        out.set_timer(self.close, Timestamp::from_secs(end));
        source::note_handled(reading.row);
        Ok(())
    }
}

impl TimerFunction for Meter {
    fn on_timer(&self, timer: Fired, out: &mut Output, cx: &Context) -> Result {
        let mut state = self.open.get(cx)?;
        let mut open = state.take().unwrap_or_default();
        let index = open.iter().position(|(end, _)| *end == timer.trigger().as_secs());
        let (end, sum) = open.remove(index.ok_or("a timer fired twice")?);
        *state = Some(open).filter(|open| !open.is_empty());
        out.emit(self.windows, &Window { key: cx.key("key")?, end, sum, run: disk::run() });
        Ok(())
    }
}
