//! Runs a circuit over its feeds, a transaction to a step, and writes the results.

use std::io::{self, StdoutLock};

use anyhow::Result;
use dbsp::circuit::CircuitConfig;
use dbsp::dynamic::DynData;
use dbsp::typed_batch::SpineSnapshot;
use dbsp::utils::Tup2;
use dbsp::{
    DBData, DBSPHandle, IndexedZSetReader, InputHandle, OrdIndexedZSet, OutputHandle, RootCircuit,
    Runtime, Stream, TypedBox,
};

use crate::feed::Feeds;

const WORKERS: usize = 2;
const OUT_OF_ORDER_MILLIS: u64 = 4_000;
/// Later than any event, with room to add to it.
const END_OF_TIME: u64 = u64::MAX / 2;

pub type Table<K, V> = Stream<RootCircuit, OrdIndexedZSet<K, V>>;
/// Gives its results, and the handles of its inputs.
type Query<K, V, I> = fn(&RootCircuit, &Clock) -> (Table<K, V>, I);
pub type Csv = csv::Writer<StdoutLock<'static>>;

/// The watermarks of the previous transaction and of this one, which no row of it precedes.
pub struct Clock(Stream<RootCircuit, Tup2<u64, u64>>);

impl Clock {
    pub fn watermark(&self) -> Stream<RootCircuit, TypedBox<u64, DynData>> {
        self.0.apply(|&Tup2(_, now)| TypedBox::new(now))
    }

    /// Holds back each row until the watermark reaches its key, the end of its window.
    pub fn when_closed<V: DBData>(&self, windows: &Table<u64, V>) -> Table<u64, V> {
        let passed = self.0.apply(|&Tup2(then, now)| (TypedBox::new(then), TypedBox::new(now)));
        windows.window((false, true), &passed)
    }
}

pub struct Driver<K: DBData, V: DBData> {
    circuit: DBSPHandle,
    watermarks: InputHandle<Tup2<u64, u64>>,
    results: OutputHandle<SpineSnapshot<OrdIndexedZSet<K, V>>>,
}

impl<K: DBData, V: DBData> Driver<K, V> {
    pub fn new<I: Send + 'static>(query: Query<K, V, I>) -> Result<(Self, I)> {
        let config = CircuitConfig::with_workers(WORKERS).with_allow_input_during_commit(false);
        let (circuit, (watermarks, results, inputs)) =
            Runtime::init_circuit(config, move |root| {
                let (given, watermarks) = root.add_input_stream::<Tup2<u64, u64>>();
                // dbsp may split a transaction, and all but its first part then see zeros.
                let clock = Clock(given.stream_fold(Tup2(0, 0), |held, given| held.max(*given)));
                let (results, inputs) = query(root, &clock);
                Ok((watermarks, results.accumulate_output(), inputs))
            })?;
        Ok((Self { circuit, watermarks, results }, inputs))
    }

    /// `write` gets each new row with its number. A later row replaces an earlier one of its key,
    /// so retractions are not written.
    pub fn run(
        mut self,
        mut feeds: Feeds,
        write: fn(&mut Csv, u64, K, V) -> csv::Result<()>,
    ) -> Result<()> {
        let mut out = csv::WriterBuilder::new()
            .has_headers(false)
            .buffer_capacity(1 << 18)
            .from_writer(io::stdout().lock());
        let mut then = 0;
        let mut number = 0;
        while then < END_OF_TIME {
            let start = feeds.advance();
            let now = start.map_or(END_OF_TIME, |start| start.saturating_sub(OUT_OF_ORDER_MILLIS));
            self.watermarks.set_for_all(Tup2(then, now));
            self.circuit.transaction()?;
            for (key, value, weight) in self.results.concat().consolidate().iter() {
                for _ in 0..weight {
                    write(&mut out, number, key.clone(), value.clone())?;
                    number += 1;
                }
            }
            then = now;
        }
        out.flush()?;
        // The process ends next, so freeing the state would only add to dbsp's time.
        std::mem::forget(self.circuit);
        feeds.finish()
    }
}
