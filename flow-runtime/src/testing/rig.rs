//! What both kinds of test run with.

use flow_core::settings::Settings;

use crate::App;
use crate::pipeline::{Configured, RunOptions};

/// Where the clock starts: later than the data of any test, since no watermark passes the clock.
pub const START: u64 = 1_900_000_000;

pub const COMPONENTS_HINT: &str =
    "a test reads no flow.toml and no variables; give values with `App::provide`";

/// An application with no configuration but the defaults.
pub fn configured(app: App) -> Configured {
    flow_core::seam::install_panic_hook();
    let options = RunOptions { threads: std::num::NonZeroUsize::new(1), ..RunOptions::default() };
    Configured { app, settings: Settings::default(), options }
}
