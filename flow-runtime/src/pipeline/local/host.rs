//! Who starts a pipeline, which decides what it may take from the process.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use flow_core::Result;
use flow_engine::store::{LATE_FILE, Store};
use flow_engine::{Advice, Clock, Node, Processor};

use super::code::Local;

pub enum Host {
    /// The process is ours. Samples are read, and streams that nothing takes go to standard output.
    CommandLine { stop: Arc<AtomicBool> },
    /// `check`, which prepares a command line's run and starts nothing.
    Check { needs: RefCell<Vec<String>> },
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

    pub fn is_command_line(&self) -> bool {
        matches!(self, Self::CommandLine { .. } | Self::Check { .. })
    }

    /// Something that each run is given has not been. `check` goes on past it.
    pub fn lacks(&self, problem: String) -> Result {
        let Self::Check { needs } = self else { return Err(problem.into()) };
        needs.borrow_mut().push(problem);
        Ok(())
    }

    pub fn into_needs(self) -> Vec<String> {
        if let Self::Check { needs } = self { needs.into_inner() } else { Vec::new() }
    }

    pub fn advice(&self, data_dir: Option<&Path>) -> Advice {
        Advice {
            follow: self.option("follow"),
            until_caught_up: self.option("until_caught_up"),
            finish: self.option("finish"),
            fast_forward: self.option("fast_forward"),
            dead_letter: self.option("dead_letter"),
            output: match self {
                Self::Service(_) => {
                    |stream, path| format!("`Options::output({stream:?}, {path:?})`")
                }
                _ => |stream, path| format!("--output {stream}={path}"),
            },
            late_file: data_dir.unwrap_or(Path::new("")).join(LATE_FILE).display().to_string(),
        }
    }
}
