//! A fault at a step of a run, sometimes a second one, and then a clean run, against the model.
//!
//! | Variable | |
//! |---|---|
//! | `FLOW_TEST_STEPS` | How many steps each scenario samples, or `all`: every step, each with a power cut and with one other fault |
//! | `FLOW_TEST_SEED` | Seeds the sample, the faults, and what a power cut spares |
//!
//! Threads interleave as they like, so a seed does not repeat a run exactly. A failure therefore
//! tells its whole story, and its files are kept.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

mod log;
mod trial;

use std::sync::Mutex;

use fastrand::Rng;
use flow_simulation::Fault;
use log::Log;
use trial::Trial;

const SAMPLE: usize = 64;
/// Runs mostly wait, so more of them than cores go side by side.
const AT_ONCE: usize = 4;
const OTHER_FAULTS: [Fault; 6] = [
    Fault::Kill,
    Fault::ErrorOnce,
    Fault::LostReply,
    Fault::FullForGood,
    Fault::ErrorForGood,
    Fault::FullOnce,
];

#[derive(Clone, Copy)]
struct Plan {
    fault: Fault,
    step: u64,
    seed: u64,
}

/// Every other plan is a power cut. A third of a sample falls on the opening, which is short.
fn plans(unbroken: &Log) -> Vec<Plan> {
    let seed = std::env::var("FLOW_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = Rng::with_seed(seed);
    let wanted = std::env::var("FLOW_TEST_STEPS").unwrap_or(SAMPLE.to_string());
    let steps: Vec<u64> = if wanted == "all" {
        (1..=unbroken.steps()).flat_map(|step| [step, step]).collect()
    } else {
        let last = |index| if index % 3 == 0 { unbroken.opening_steps() } else { unbroken.steps() };
        (0..wanted.parse::<usize>().unwrap()).map(|index| random.u64(1..=last(index))).collect()
    };
    let others = OTHER_FAULTS.into_iter().cycle().skip(random.usize(..OTHER_FAULTS.len()));
    let faults = others.flat_map(|other| [Fault::PowerCut, other]);
    faults.zip(steps).map(|(fault, step)| Plan { fault, step, seed: random.u64(..) }).collect()
}

/// Returns the logs of its runs.
fn carry_out(plan: Plan, folder: Option<&str>, unbroken: &Log) -> Vec<Log> {
    let mut random = Rng::with_seed(plan.seed);
    let mut trial = Trial::new(folder, random.fork());
    trial.run_into(plan.fault, plan.step);
    // Recovery is at its most delicate while it builds on what the last run left unsynced.
    if random.bool() {
        let other = OTHER_FAULTS[random.usize(..OTHER_FAULTS.len())];
        let fault = if random.bool() { Fault::PowerCut } else { other };
        trial.run_into(fault, random.u64(1..=unbroken.opening_steps()));
    }
    trial.finish()
}

/// Returns the log of a run with no fault.
fn simulate(folder: Option<&str>) -> Log {
    let unbroken = Trial::new(folder, Rng::with_seed(0)).finish().remove(0);
    let plans = Mutex::new(plans(&unbroken));
    let trials = plans.lock().unwrap().len();
    let logs = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| {
                let next = || plans.lock().unwrap().pop();
                while let Some(plan) = next() {
                    let found = carry_out(plan, folder, &unbroken);
                    logs.lock().unwrap().extend(found);
                }
            });
        }
    });
    let logs = logs.into_inner().unwrap();
    let struck = logs.iter().filter(|log| log.met_a_fault()).count();
    let repeats = logs.iter().filter(|log| !log.numbers("repeated").is_empty()).count();
    let overlaps: usize = logs.iter().map(|log| log.numbers("overlapped").len()).sum();
    println!(
        "{} steps, {trials} trials: {struck} faults, {repeats} repeats, {overlaps} rounds within a sync",
        unbroken.steps()
    );
    assert!(struck > trials / 2, "most faults never struck");
    assert!(repeats > 0, "the sink was never offered a row again");
    assert!(overlaps > trials, "rounds hardly ever ran during a commit");
    unbroken
}

#[test]
fn from_an_empty_disk() {
    let commits = simulate(None).numbers("committed").len();
    assert!(commits >= 25, "{commits} commits are too few for the store to merge its files");
}

/// The first release was killed near the end of the input, with committed output unpublished.
#[test]
fn from_a_folder_of_format_1() {
    let resumed = simulate(Some("format-1.tar.gz")).numbers("resumed");
    assert!(resumed[0] > 0, "the folder's progress was not used");
}
