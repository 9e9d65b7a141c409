//! SIGKILL among commits, with the pipelines that have most to lose.
//!
//! `FLOW_TEST_KILLS` sets how many kills each test deals, and `FLOW_TEST_SEED` where they fall.

mod halfway;
mod killer;
pub mod model;
mod scenarios;

pub fn number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

fn wanted_kills() -> u64 {
    number("FLOW_TEST_KILLS", 12)
}

pub fn random() -> fastrand::Rng {
    fastrand::Rng::with_seed(number("FLOW_TEST_SEED", 1))
}
