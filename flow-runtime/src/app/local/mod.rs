//! A run on the embedded engine.

mod connectors;
mod report;
mod state;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use connectors::Connectors;
use flow_core::assembly::Code;
use flow_core::error::Place;
use flow_core::schema::Schema;
use flow_core::{Result, yson};
use report::Report;
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
pub use state::print_state;

use super::cli::Usage;
use super::commands::{self, Invocation};
use super::settings;
use crate::cluster::{launch, worker};
use crate::connectors::files::ClosedPipe;
use crate::engine::{Binder, Clock, Engine, Plan, Processor, Setup, Storage};
use crate::host::{Container, DataDir, Reactor};
use crate::monitor::{Monitor, Stats};
use crate::store::Store;

const MOST_THREADS: usize = 1024;

/// A reader that has closed our output has seen all that it wants.
fn unless_closed_pipe(outcome: Result) -> Result {
    outcome.or_else(
        |error| if error.downcast_ref::<ClosedPipe>().is_some() { Ok(()) } else { Err(error) },
    )
}

/// The first signal asks for a commit and a clean end. A second one ends the process at once.
fn catch_signals() -> Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, Arc::clone(&stop))?;
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    // A limit on file size then fails the write, as a full disk does.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    Ok(stop)
}

fn address(text: &str) -> Result<SocketAddr> {
    let resolved = match text.trim_start_matches(':').parse() {
        Ok(port) => Some((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => {
            text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6))
        }
    };
    Ok(resolved.ok_or_else(|| {
        Usage(format!("--listen: `{text}` is not an address; give a port, or HOST:PORT"))
    })?)
}

fn read_schemas(files: &BTreeMap<String, PathBuf>) -> Result<BTreeMap<String, Schema>> {
    let read = |path: &PathBuf| -> Result<Schema> {
        let text = std::fs::read(path)?;
        Ok(if path.extension().is_some_and(|extension| extension == "json") {
            serde_json::from_slice(&text)?
        } else {
            yson::from_slice(&text)?
        })
    };
    files.iter().map(|(name, path)| Ok((name.clone(), read(path).at(|| path.display())?))).collect()
}

pub fn run(mut invocation: Invocation) -> Result {
    let stop = catch_signals()?;
    let is_remote = invocation.options.companion.is_some();
    let mut pipeline =
        invocation.pipeline(if is_remote { Code::Foreign } else { Code::Registered })?;
    let Invocation { app, mut settings, options, log } = invocation;
    if let Some(folder) = &options.data_dir {
        settings.set(
            DataDir::KEY,
            std::path::absolute(folder)?.join("app").display().to_string(),
            "--data-dir",
        );
    }
    if is_remote {
        launch::fit_deadlines(&mut pipeline, &app.registry);
    }
    commands::report(&mut pipeline)?;
    let spec = &pipeline.spec;
    if !spec.tuning.is_empty() {
        tracing::info!("these tune a cluster, and have no effect here: {}", spec.tuning.join(", "));
    }
    let plan = Plan::new(spec, &app.registry, &read_schemas(&options.schema)?)?;
    let bound = app.connectors.bind(&plan, spec, &options)?;
    let listen = options.listen.as_deref().map(address).transpose()?;
    let threads =
        options.threads.or(std::thread::available_parallelism().ok()).map_or(1, usize::from);
    if threads > MOST_THREADS {
        return Err(Usage(format!("--threads: the limit is {MOST_THREADS}")).into());
    }

    // Declared before the engine, so that components are shut down after their users are gone.
    let (reactor, container) = (Arc::<Reactor>::default(), &mut None);
    let processors = match &options.companion {
        Some(command) => {
            let environment = settings::environment(&settings)?;
            let process = worker::Process::new(
                command,
                [environment.plain, environment.secret].concat(),
                launch::call_timeout(&pipeline),
                reactor.handle()?,
            )?;
            worker::connect(process, &pipeline, &plan, threads)?
        }
        None => {
            let container = container.insert(Container::build(
                &app.registry,
                &app.provided,
                None,
                &mut settings,
                Arc::clone(&reactor),
            )?);
            let mut binder = Binder::new(spec, &app.registry, container);
            plan.nodes
                .iter()
                .map(|node| {
                    Ok(binder.bind(node)?.map(|local| Box::new(local) as Box<dyn Processor>))
                })
                .collect::<Result<_>>()?
        }
    };
    let (stats, has_outputs) = (Stats::default(), !bound.sinks.is_empty());
    let setup = Setup {
        processors,
        sources: bound.sources,
        sinks: bound.sinks,
        dead_letters: bound.dead_letters,
        tables: bound.tables,
        storage: match &options.data_dir {
            Some(folder) => Storage::Folder(folder.clone()),
            None => Storage::Open(Arc::new(Store::temporary()?)),
        },
        clock: Clock::default(),
        salt: fastrand::u64(..),
        threads,
        follow: options.follow,
        fast_forward: options.fast_forward,
        stats: stats.clone(),
    };
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(8 << 20)
        .thread_name(|index| format!("flow-{index}"))
        .build()?;
    unless_closed_pipe((|| {
        let mut engine = Engine::open(plan, setup)?;
        let mut _monitor = None;
        if let Some(address) = listen {
            let monitor = Monitor::new(spec, stats.clone(), Some(state::lookup(engine.store())));
            _monitor = Some(monitor.serve(address, &reactor.handle()?)?);
        }
        let report = Report::start(stats, log, bound.writes_to_stdout);
        pool.install(|| engine.run(&stop))?;
        let summary = report.finish();
        if !has_outputs {
            state::print_first_rows(&engine)?;
        }
        summary.print(options.dead_letter.as_deref());
        Ok(())
    })())
}
