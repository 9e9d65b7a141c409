//! Choosing a role or a command, and ending with its status.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};
use flow_core::{Error, Result};

use super::arguments::{Cli, Command, LocalFlags, Run};
use super::logging::{self, LogFormat, LogOptions};
#[cfg(not(feature = "engine"))]
use super::no_engine::{
    backup, drop_input, drop_slot, drop_state, hand_over, print_schema, print_state, print_status,
    rewind, run_here,
};
use super::{check, deploy, graph, provision, serve, spec};
#[cfg(feature = "engine")]
use super::{
    folder::{backup, drop_input, drop_slot, drop_state, rewind},
    hand_over::hand_over,
    run::run_here,
    schema::print_schema,
    state::print_state,
    status::print_status,
};
use crate::cluster::companion;
use crate::pipeline::{App, Configured, RunOptions, Usage, hide_passwords, settings};

/// Runs everything that attributes have registered: `App::scan().run()`.
pub fn run() -> ExitCode {
    App::scan().run()
}

impl App {
    /// Takes the role that the command line and the environment ask for, and returns when it is over.
    ///
    /// It is the whole of a `main`: it takes the process's arguments, signals and logger. The
    /// status is 0 when done or stopped by a signal, 1 on failure, 2 for wrong usage, and 3 if
    /// the run has done its work but had to set late rows aside.
    pub fn run(self) -> ExitCode {
        // Its own thread, so that `main` may be async and have a runtime of its own.
        let runner = std::thread::Builder::new().name("main".into()).stack_size(8 << 20);
        let runner = runner.spawn(|| main(self));
        runner.ok().and_then(|runner| runner.join().ok()).unwrap_or(ExitCode::FAILURE)
    }
}

fn main(app: App) -> ExitCode {
    flow_core::seam::install_panic_hook();
    let cli = (!companion::is_wanted()).then(|| parse_arguments(&app));
    let mut log = LogFormat::Text;
    let Err(error) = configure_and_run(app, cli, &mut log) else { return ExitCode::SUCCESS };
    let message = hide_passwords(error.to_string());
    match log {
        LogFormat::Text => _ = writeln!(std::io::stderr(), "error: {message}"),
        LogFormat::Json => tracing::error!("{message}"),
    }
    ExitCode::from(status_of(&error))
}

fn status_of(error: &Error) -> u8 {
    #[cfg(feature = "engine")]
    if error.downcast_ref::<flow_engine::LateRows>().is_some() {
        return 3;
    }
    if error.downcast_ref::<Usage>().is_some() { 2 } else { 1 }
}

/// It exits for `--help`, `--version` and wrong usage.
fn parse_arguments(app: &App) -> Cli {
    let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let name = program.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let runtime = concat!("flow-runtime ", env!("CARGO_PKG_VERSION"));
    let version =
        app.registry.version().map_or(format!("({runtime})"), |own| format!("{own} ({runtime})"));
    let matches = Cli::command().name(name).version(version).try_get_matches();
    matches.and_then(|matches| Cli::from_arg_matches(&matches)).unwrap_or_else(|error| exit(&error))
}

/// Clap repeats an argument that it cannot use.
fn exit(error: &clap::Error) -> ! {
    let message = hide_passwords(error.to_string());
    if message == error.to_string() {
        error.exit();
    }
    _ = write!(std::io::stderr(), "{message}");
    std::process::exit(error.exit_code())
}

/// `cli` is `None` in a companion. It sets `log` once logging has started.
fn configure_and_run(app: App, cli: Option<Cli>, log: &mut LogFormat) -> Result {
    let layers = cli.as_ref().map(|cli| cli.layers.to_layers()).unwrap_or_default();
    let mut settings = settings::load(&layers, app.settings_file.as_deref())?;
    let log_options: LogOptions = settings.read("log")?;
    logging::start(&log_options)?;
    *log = log_options.format;

    let mut configured = Configured::new(app, settings)?;
    let Some(cli) = cli else { return serve::serve(configured) };
    configured.options.config = cli.config.or(configured.options.config);
    let options = &configured.options;
    match cli.command {
        None => run_or_deploy(configured, cli.run, *log),
        Some(_) if cli.run != Run::default() => {
            Err(Usage("put the command first, and its options after it".into()).into())
        }
        Some(Command::Run(run)) => run_or_deploy(configured, *run, *log),
        Some(Command::Check { strict, local }) => {
            configured.options.apply(local.into_options()?);
            check::check(configured, strict)
        }
        Some(Command::Spec) => spec::print_spec(configured),
        Some(Command::Provision(flags)) => provision::provision(configured, flags),
        Some(Command::HandOver(flags)) => hand_over(configured, flags),
        Some(Command::Schema { input }) => print_schema(&input, options),
        Some(Command::Graph) => graph::print_graph(&configured),
        Some(Command::Replay { file, local }) => {
            configured.options.apply(RunOptions { replay: Some(file), ..local.into_options()? });
            run_here(configured, *log)
        }
        Some(Command::State { computation, state, folder }) => {
            print_state(&configured, &folder.or(options)?, &computation, state.as_deref())
        }
        Some(Command::Status { json, folder }) => print_status(&folder.or(options)?, json),
        Some(Command::Backup { target, folder }) => backup(&folder.or(options)?, &target),
        Some(Command::Rewind { input, to, folder }) => {
            rewind(&configured, &folder.or(options)?, &input, &to)
        }
        Some(Command::DropInput { input, folder }) => {
            drop_input(&configured, &folder.or(options)?, &input)
        }
        Some(Command::DropSlot { local }) => {
            configured.options.apply(local.into_options()?);
            drop_slot(&configured.options)
        }
        Some(Command::DropState { computation, state, folder }) => {
            drop_state(&folder.or(options)?, &computation, &state)
        }
    }
}

fn run_or_deploy(mut configured: Configured, run: Run, log: LogFormat) -> Result {
    let has_config = configured.options.config.is_some() || configured.app.config.is_some();
    let from_environment = std::env::var_os("YT_FLOW_BIN")
        .filter(|path| !path.is_empty() && configured.options.config.is_some())
        .map(PathBuf::from);
    let flags = run.flags_for_flow_server();
    let mistake = match run.flow_bin.or(from_environment).filter(|_| !run.stay_local) {
        None if flags.is_empty() => {
            configured.options.apply(run.local.into_options()?);
            return run_here(configured, log);
        }
        None => format!("{} is for deploying; add --flow-bin PATH, or use the `check` command", flags[0]),
        Some(_) if !has_config => "deploying needs the cluster's config; add --config SPEC".to_owned(),
        Some(_) if run.local != LocalFlags::default() => "options such as --input are for a run on this machine, but --flow-bin or YT_FLOW_BIN deploys; take them out, or add --local".to_owned(),
        Some(flow_bin) => return deploy::deploy(configured, &flow_bin, &flags),
    };
    Err(Usage(mistake).into())
}
