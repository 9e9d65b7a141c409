//! What a host can ask of a job beyond running a whole batch: limits, and state kept decoded.

use std::pin::pin;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Poll, Waker};

use flow_core::assembly::{Code, Pipeline};
use flow_core::definition::{Computation, Registration, Registry};
use flow_core::function::Message;
use flow_core::job::{Decoded, Job};
use flow_core::record::{Binding, Record};
use flow_core::retry::RetryPolicy;
use flow_core::seam::{
    Batch, Contract, Effects, Input, Limit, MessageId, StateRows, WholeValues, Wiring,
};
use flow_core::{Result, yson};
use flow_macros::{flow_computation, flow_message};

/// What `flow-runtime` gives the attributes.
mod runtime {
    pub mod __private {
        pub use std::boxed::Box;
        pub use std::vec::Vec;

        pub use flow_core::definition::*;
        pub use flow_core::function::*;
        pub use flow_core::operators::Retries;
        pub use flow_core::record::*;
        pub use flow_core::row::Cell;
        pub use flow_core::schema::{Column, Type};
        pub use flow_core::spec::{Family, StateKind};
        pub use flow_core::time::parse_duration;
        pub use flow_core::{Result, inventory};
    }
}

#[flow_message(streams = ["items"], crate = crate::runtime)]
struct Item {
    key: u32,
    n: u32,
}

/// A zero deletes the list.
#[flow_computation(id = "plain", key = ["key"], crate = crate::runtime)]
fn plain(item: Item, #[state("list")] list: &mut Option<Vec<u32>>) {
    match item.n {
        0 => *list = None,
        n => list.get_or_insert_default().push(n),
    }
}

#[flow_computation(id = "bulky", key = ["key"], crate = crate::runtime)]
fn bulky(item: Item, #[state("text")] text: &mut String) {
    *text = "x".repeat(item.n as usize);
}

#[flow_computation(id = "grouped", key = ["key"], per_key, crate = crate::runtime)]
fn grouped(items: Vec<Message<Item>>, #[state("list")] list: &mut Vec<u32>) {
    list.extend(items.iter().map(|item| item.n));
}

#[flow_computation(id = "awaiting", key = ["key"], crate = crate::runtime)]
async fn awaiting(item: Item, #[state("list")] list: &mut Vec<u32>) {
    list.push(item.n);
}

#[flow_computation(id = "hourly", key = ["key"], rate = "1/h", crate = crate::runtime)]
async fn hourly(item: Item, #[state("list")] list: &mut Vec<u32>) {
    list.push(item.n);
}

#[flow_computation(
    id = "retrying",
    key = ["key"],
    rate = "1/h",
    retry = RetryPolicy::default(),
    crate = crate::runtime
)]
async fn retrying(item: Item, #[state("list")] list: &mut Vec<u32>) {
    list.push(item.n);
}

/// Is reached at its `reached_at`-th question, and stopping from its `stopping_at`-th.
struct Script {
    reached_at: usize,
    stopping_at: usize,
    sizes: Mutex<Vec<usize>>,
    asked_if_stopping: AtomicUsize,
}

impl Script {
    fn reached_at(reached_at: usize) -> Self {
        Self {
            reached_at,
            stopping_at: usize::MAX,
            sizes: Mutex::default(),
            asked_if_stopping: AtomicUsize::new(0),
        }
    }

    fn stopping_at(stopping_at: usize) -> Self {
        Self { stopping_at, ..Self::reached_at(usize::MAX) }
    }
}

impl Limit for Script {
    fn is_reached(&self, effects_bytes: usize) -> bool {
        let mut sizes = self.sizes.lock().unwrap();
        sizes.push(effects_bytes);
        sizes.len() >= self.reached_at
    }

    fn is_stopping(&self) -> bool {
        self.asked_if_stopping.fetch_add(1, Ordering::Relaxed) + 1 >= self.stopping_at
    }
}

fn job<C: Computation>() -> Result<Job> {
    let mut registry = Registry::default();
    registry.add(&Registration::Computation(C::DEFINITION));
    let spec = Pipeline::assemble(None, &registry, Code::Registered).spec;
    let contract =
        Contract::new(&spec.computations[C::DEFINITION.id], |id| spec.streams.get(id).cloned())?;

    // A call is polled before its timeout, and none here awaits.
    let wiring = Wiring { sleep: Some(|_| Box::pin(async {})), ..Wiring::default() };
    Job::new(C::DEFINITION, contract, &wiring)
}

/// Gives `run` a batch of `(key, n)` items, whose keys count from 0.
fn with_batch<T>(job: &Job, items: &[(u32, u32)], run: impl FnOnce(Batch<'_>) -> T) -> T {
    let contract = job.contract();
    let binding =
        Binding::writer(Item::TYPE, contract.streams[0].schema.as_ref().unwrap()).unwrap();
    let payloads = Vec::from_iter(items.iter().map(|&(key, n)| {
        let mut payload = Vec::new();
        binding.encode(&Item { key, n }, None, &mut payload).unwrap();
        payload
    }));
    let inputs = (0..).zip(items).zip(&payloads).map(|((index, &(key, _)), payload)| Input {
        stream: 0,
        key,
        id: MessageId::Number([index, 0]),
        event_time: 1,
        system_time: 1,
        trigger: 0,
        payload,
    });
    let keys = items.iter().map(|&(key, _)| key as usize + 1).max().unwrap_or(0);

    run(Batch {
        keys: vec![&[]; keys],
        inputs: inputs.collect(),
        state: Box::new(WholeValues(
            contract.states.iter().map(|_| StateRows::default()).collect(),
        )),
        watermarks: &vec![0; contract.streams.len()],
        now: 1,
        budget: None,
        busy: None,
        skips_failures: false,
        limit: None,
    })
}

fn process(job: &Job, batch: &Batch<'_>) -> Effects {
    let mut work = pin!(job.process(batch));
    loop {
        let mut task = std::task::Context::from_waker(Waker::noop());
        if let Poll::Ready(effects) = work.as_mut().poll(&mut task) {
            return effects.unwrap();
        }
    }
}

fn limited<C: Computation>(items: &[(u32, u32)], limit: &Script) -> Result<Effects> {
    let job = job::<C>()?;
    Ok(with_batch(&job, items, |batch| process(&job, &Batch { limit: Some(limit), ..batch })))
}

/// The new values of the first state, by key.
fn lists(effects: &Effects) -> Vec<(u32, Vec<u32>)> {
    let changes = effects.states.iter().filter(|change| change.state == 0);
    let mut lists = Vec::from_iter(changes.map(|change| {
        (change.key, yson::from_slice(&effects.bytes[change.value.clone().unwrap()]).unwrap())
    }));
    lists.sort();
    lists
}

#[test]
fn a_plain_batch_ends_on_a_prefix() -> Result {
    let items = [(0, 1), (1, 2), (0, 3), (2, 4), (1, 5)];
    for handled in 1..=items.len() {
        let effects = limited::<plain>(&items, &Script::reached_at(handled))?;
        assert_eq!(effects.unhandled, (handled < items.len()).then_some(handled as u32));

        let job = job::<plain>()?;
        let of_prefix = with_batch(&job, &items[..handled], |batch| process(&job, &batch));
        assert_eq!(lists(&effects), lists(&of_prefix));
    }
    Ok(())
}

#[test]
fn the_limit_sees_a_state_once_its_key_is_done() -> Result {
    let limit = Script::reached_at(usize::MAX);
    limited::<bulky>(&[(0, 1), (0, 10_000), (1, 10_000), (2, 1)], &limit)?;

    let sizes = limit.sizes.lock().unwrap();
    assert_eq!(Vec::from_iter(sizes.iter().map(|size| size / 10_000)), [0, 1, 2]);
    Ok(())
}

#[test]
fn a_per_key_batch_ends_between_keys() -> Result {
    let effects = limited::<grouped>(&[(0, 1), (0, 2), (1, 3), (0, 4)], &Script::reached_at(1))?;
    assert_eq!((effects.unhandled, lists(&effects)), (Some(2), vec![(0, vec![1, 2, 4])]));
    Ok(())
}

#[test]
fn an_async_batch_of_one_key_ends_on_a_prefix() -> Result {
    let items = [(0, 1), (0, 2), (0, 3)];
    let effects = limited::<awaiting>(&items, &Script::reached_at(2))?;
    assert_eq!((effects.unhandled, lists(&effects)), (Some(2), vec![(0, vec![1, 2])]));

    let effects = limited::<awaiting>(&items, &Script::stopping_at(1))?;
    assert_eq!((effects.unhandled, lists(&effects)), (Some(0), vec![]));
    Ok(())
}

#[test]
fn a_stop_ends_the_wait_for_the_rate() -> Result {
    let items = [(0, 1), (0, 2), (0, 3)];
    let effects = limited::<hourly>(&items, &Script::stopping_at(10))?;
    assert_eq!((effects.unhandled, lists(&effects)), (Some(1), vec![(0, vec![1])]));

    // The message that was waiting is parked, and the host keeps the rest.
    let effects = limited::<retrying>(&items, &Script::stopping_at(10))?;
    assert_eq!((effects.unhandled, lists(&effects)), (Some(2), vec![(0, vec![1])]));
    assert_eq!((effects.timers.len(), effects.counts.retries), (1, 0));
    Ok(())
}

#[test]
fn a_decoded_state_lasts_over_batches_and_is_encoded_on_request() -> Result {
    let job = job::<plain>()?;
    let stored = yson::to_binary(&[7u32])?;
    let with_stored = |items: &[(u32, u32)], act: &mut dyn FnMut(&Batch<'_>)| {
        with_batch(&job, items, |batch| {
            let states = vec![StateRows { schema: None, values: vec![Some(&stored[..])] }];
            act(&Batch { state: Box::new(WholeValues(states)), ..batch });
        });
    };
    let run = |decoded: &mut Decoded, items: &[(u32, u32)]| {
        let mut changes = None;
        with_stored(items, &mut |batch| {
            changes = job.process_decoded(batch, decoded).map(|effects| effects.states.len()).ok();
        });
        changes
    };
    let encode = |decoded: &mut Decoded| {
        let mut effects = Effects::default();
        with_stored(&[(0, 1)], &mut |batch| effects = job.encode_decoded(batch, decoded).unwrap());
        effects
    };

    let mut decoded = Decoded::default();
    assert!(encode(&mut decoded).states.is_empty());
    assert_eq!(run(&mut decoded, &[(0, 1), (0, 2)]), Some(0));
    assert_eq!(run(&mut decoded, &[(0, 3)]), Some(0));
    assert_eq!(lists(&encode(&mut decoded)), [(0, vec![7, 1, 2, 3])]);
    assert!(encode(&mut decoded).states.is_empty());

    run(&mut decoded, &[(0, 0)]);
    assert_eq!(encode(&mut decoded).states[0].value, None);
    run(&mut decoded, &[(0, 4)]);
    assert_eq!(lists(&encode(&mut decoded)), [(0, vec![4])]);

    assert_eq!(run(&mut decoded, &[(0, 1), (1, 1)]), None);
    Ok(())
}

#[test]
fn only_plain_row_functions_keep_state_decoded() -> Result {
    assert!(job::<plain>()?.can_keep_decoded());
    assert!(!job::<grouped>()?.can_keep_decoded());
    assert!(!job::<awaiting>()?.can_keep_decoded());
    Ok(())
}
