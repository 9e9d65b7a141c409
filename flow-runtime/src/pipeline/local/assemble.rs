//! From an application and its options to an engine, on a thread of its own.

use std::path::Path;
use std::sync::{Arc, mpsc};

use flow_connector_api::{AnySource, Url};
use flow_core::Result;
use flow_core::assembly::{Code, Pipeline};
use flow_core::seam::catch_panic;
use flow_engine::store::APP;
use flow_engine::{Clock, Mode, Plan, Processor, Scheduler, Setup, Storage, Wakeup};
use flow_files::FileInput;
use flow_host::metrics::Stats;
use flow_host::{Container, DataDir, Reactor};

use super::binding::{BuiltInPositions, object_input};
use super::code::Binder;
use super::host::Host;
use super::prepare::{Prepared, prepare};
use super::running::{Command, Ending, Running, SharedStore};
use super::watching::Watching;
use crate::cluster::{launch as cluster_launch, worker};
use crate::pipeline::configured::{Configured, report};
use crate::pipeline::settings;

const STACK_BYTES: usize = 8 << 20;

type Processors = Vec<Option<Arc<dyn Processor>>>;

/// What a run holds, in the order in which it is let go: components outlast their users.
struct Engine {
    scheduler: Scheduler,
    watching: Watching,
    _container: Option<Container>,
    _reactor: Arc<Reactor>,
    pool: rayon::ThreadPool,
    commands: Option<mpsc::Receiver<Command>>,
}

/// Starts a pipeline, and blocks until it is open. Its thread does all that may block or await.
pub fn launch(configured: Configured, host: Host) -> Result<Running> {
    let (opened, has_opened) = mpsc::channel();
    let work = move || {
        let (engine, running) = match catch_panic(|| assemble(configured, host)) {
            Ok(assembled) => assembled,
            Err(error) => return drop(opened.send(Err(error))),
        };
        let ending = Arc::clone(&running.ending);
        let topics = running.topics.clone();
        // If nothing waits for it any more, it is dropped, which stops the run.
        drop(opened.send(Ok(running)));
        ending.set(catch_panic(|| engine.run(&ending)));
        for topic in topics.values() {
            topic.close();
        }
    };
    let thread = std::thread::Builder::new().name("flow-main".into()).stack_size(STACK_BYTES);
    let thread = thread.spawn(work)?;
    let mut running: Running = has_opened.recv()??;
    running.thread = Some(thread);
    Ok(running)
}

impl Engine {
    fn run(self, ending: &Ending) -> Result {
        let Self { mut scheduler, pool, commands, .. } = self;
        let Some(commands) = commands else {
            let halting = |worked: &Result| {
                self.watching.show_end(worked);
                ending.begin(worked);
            };
            let outcome = pool.install(|| scheduler.run(halting));
            self.watching.show_end(&outcome);
            return outcome;
        };
        for command in commands {
            pool.install(|| command(&mut scheduler));
        }
        Ok(())
    }
}

fn assemble(mut configured: Configured, host: Host) -> Result<(Engine, Running)> {
    let pipeline = checked_pipeline(&mut configured, &host)?;
    let spec = &pipeline.spec;
    let wakeup = Wakeup::default();
    let Prepared { plan, until, storage, bound, overrides, listen, threads } =
        prepare(&mut configured, spec, &host, &wakeup)?;
    let options = configured.options.clone();

    let reactor = Arc::new(match &host {
        Host::Service(runtime) => Reactor::on(runtime.clone()),
        _ => Reactor::default(),
    });
    let mut container = None;
    let processors = match &options.companion {
        Some(command) => connect(command, &configured, &pipeline, &plan, &reactor)?,
        None => {
            let container = container.insert(build_components(&mut configured, &host, &reactor)?);
            bind_code(&plan, Binder::new(spec, &configured.app.registry, container), &host)?
        }
    };

    let stats = Stats::default();
    let store = SharedStore::default();
    let watching = Watching::start(spec, &plan, &bound.places, &options, listen, &stats, &store)?;
    let has_sinks = !bound.destinations.sinks.is_empty();
    let mut setup = Setup {
        processors,
        sources: bound.sources,
        destinations: bound.destinations,
        tables: bound.tables,
        replay: options.replay.as_deref().map(dead_letters_at).transpose()?,
        positions: &BuiltInPositions,
        storage,
        salt: fastrand::u64(..),
        clock: Clock::default(),
        reactor: Arc::clone(&reactor),
        threads,
        mode: Mode {
            until,
            fast_forward: options.fast_forward,
            as_live: options.as_live,
            is_stepped: false,
        },
        advice: host.advice(options.data_dir.as_deref()),
        stats: stats.clone(),
        stop: Arc::default(),
        wakeup: wakeup.clone(),
    };
    adapt_to_host(&mut setup, host);
    let stop = Arc::clone(&setup.stop);
    let (commands, their_commands) = setup.mode.is_stepped.then(mpsc::channel).unzip();

    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES);
    let pool = pool.thread_name(|index| format!("flow-{index}")).build()?;
    let opened = pool.install(|| Scheduler::open(plan, setup));
    if opened.is_err() {
        watching.show_end(&opened);
    }
    let scheduler = opened?;
    overrides.record_start()?;
    store.open(scheduler.store());
    watching.show_running(scheduler.plan());
    let running = Running {
        plan: Arc::clone(scheduler.plan()),
        store,
        data_dir: options.data_dir,
        stats,
        has_sinks,
        writes_to_stdout: bound.writes_to_stdout,
        inlets: bound.inlets,
        topics: bound.topics,
        ending: Arc::<Ending>::default(),
        stop,
        wakeup,
        commands,
        thread: None,
    };
    let engine = Engine {
        scheduler,
        watching,
        _container: container,
        _reactor: reactor,
        pool,
        commands: their_commands,
    };
    Ok((engine, running))
}

fn adapt_to_host(setup: &mut Setup, host: Host) {
    match host {
        Host::CommandLine { stop } => {
            setup.stop = stop;
            setup.stats.calls.name_the_row_of_an_abort();
        }
        Host::Service(_) | Host::Check { .. } => {}
        Host::Test(rig) => {
            setup.storage = Storage::Open(rig.store);
            setup.clock = rig.clock;
            setup.salt = 0;
            setup.mode.is_stepped = true;
        }
    }
}

fn dead_letters_at(path: &Path) -> Result<AnySource> {
    Ok(match Url::parse(path)?.filter(|url| url.scheme == "s3") {
        Some(url) => object_input(&url, Default::default())?.into(),
        None => FileInput::of(path).into(),
    })
}

fn checked_pipeline(configured: &mut Configured, host: &Host) -> Result<Pipeline> {
    let is_remote = configured.options.companion.is_some();
    let mut pipeline = match host {
        Host::Test(_) => configured.assemble(Code::Registered)?,
        _ => configured.check(if is_remote { Code::Foreign } else { Code::Registered })?,
    };
    if let Some(folder) = &configured.options.data_dir {
        let own = std::path::absolute(folder)?.join(APP).display().to_string();
        configured.settings.set(DataDir::KEY, own, &host.option("data_dir"));
    }
    if is_remote {
        cluster_launch::fit_deadlines(&mut pipeline, &configured.app.registry);
    }
    report(&mut pipeline)?;
    let tuning = &pipeline.spec.tuning;
    if !tuning.is_empty() {
        tracing::info!("these tune a cluster, and have no effect here: {}", tuning.join(", "));
    }
    Ok(pipeline)
}

fn build_components(
    configured: &mut Configured,
    host: &Host,
    reactor: &Arc<Reactor>,
) -> Result<Container> {
    let Configured { app, settings, .. } = configured;
    let built = Container::build(&app.registry, &app.provided, None, settings, Arc::clone(reactor));
    built.map_err(|error| match host {
        Host::Test(rig) => format!("{error} ({})", rig.components_hint).into(),
        _ => error,
    })
}

fn bind_code(plan: &Plan, mut binder: Binder<'_>, host: &Host) -> Result<Processors> {
    let mut processors = Vec::new();
    for node in &plan.nodes {
        processors.push(binder.bind(node)?.map(|code| match host {
            Host::Test(rig) => (rig.wrap)(code, node),
            _ => Arc::new(code),
        }));
    }
    Ok(processors)
}

/// The code, in a companion that `command` starts.
fn connect(
    command: &str,
    configured: &Configured,
    pipeline: &Pipeline,
    plan: &Plan,
    reactor: &Reactor,
) -> Result<Processors> {
    let environment = settings::environment(&configured.settings)?;
    let variables = [environment.plain, environment.secret].concat();
    let process = worker::Process::new(command, variables, pipeline, reactor.handle()?)?;
    let remotes = worker::connect(process, pipeline, plan)?;
    Ok(remotes.into_iter().map(|remote| remote.map(Arc::from)).collect())
}
