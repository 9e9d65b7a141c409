//! Who starts a pipeline, which decides what it may take from the process.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::code::Local;
use crate::engine::{Advice, Clock, Node, Processor};
use crate::store::Store;

pub enum Host {
    /// The process is ours. Samples are read, and streams that nothing takes go to standard output.
    CommandLine { stop: Arc<AtomicBool> },
    /// Another program, on this runtime. It sends the rows of sources that nothing else feeds.
    Service(tokio::runtime::Handle),
    /// The test kit, which takes each step.
    Test(TestRig),
}

pub struct TestRig {
    pub store: Arc<Store>,
    pub clock: Clock,
    /// Adds the kit's checks to a computation.
    pub wrap: fn(Local, &Node) -> Arc<dyn Processor>,
    /// Added to an error in building components.
    pub components_hint: &'static str,
}

impl Host {
    /// How its user spells an option, such as `dead_letter`.
    pub fn option(&self, name: &str) -> String {
        match self {
            Self::Service(_) => format!("`Options::{name}`"),
            _ => format!("--{}", name.replace('_', "-")),
        }
    }

    pub fn advice(&self) -> Advice {
        Advice {
            follow: self.option("follow"),
            until_caught_up: self.option("until_caught_up"),
            finish: self.option("finish"),
            fast_forward: self.option("fast_forward"),
            dead_letter: self.option("dead_letter"),
        }
    }
}
