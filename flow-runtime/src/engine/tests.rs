//! A failure at every step of committing and publishing, in turn.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use flow_core::assembly::Code;
use flow_core::settings::Settings;

use super::*;
use crate::connectors::files::{FileSource, open_sink};
use crate::connectors::{Sink, SinkBatch, Source};
use crate::host::{Container, lock};
use crate::prelude::*;

#[flow_message(streams = ["numbers", "sums"])]
struct Number {
    key: u8,
    n: u64,
}

#[flow_computation(id = "sum", key = ["key"])]
fn sum(
    #[input("numbers")] number: Number,
    #[state("sum")] sum: &mut u64,
    #[output("sums")] sums: Stream<Number>,
    out: &mut Output,
) {
    *sum += number.n;
    out.emit(sums, &Number { n: *sum, ..number });
}

/// The steps left before everything fails.
#[derive(Clone, Debug, Default)]
struct Fuse(Arc<AtomicI64>);

impl Fuse {
    fn step(&self) -> io::Result<()> {
        if self.0.fetch_sub(1, Ordering::Relaxed) > 0 {
            Ok(())
        } else {
            Err(io::Error::other("the fuse has blown"))
        }
    }
}

/// What has been written, and what has been synced.
#[derive(Clone, Debug, Default)]
struct Disk(Arc<Mutex<(Vec<u8>, Vec<u8>)>>, Fuse);

impl redb::StorageBackend for Disk {
    fn len(&self) -> Result<u64, redb::BackendError> {
        Ok(lock(&self.0).0.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), redb::BackendError> {
        out.copy_from_slice(&lock(&self.0).0[offset as usize..][..out.len()]);
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), redb::BackendError> {
        self.1.step()?;
        let written = &mut lock(&self.0).0;
        written.extend_from_slice(&vec![0; (len as usize).saturating_sub(written.len())]);
        written.truncate(len as usize);
        Ok(())
    }

    fn sync_data(&self) -> Result<(), redb::BackendError> {
        self.1.step()?;
        let (written, synced) = &mut *lock(&self.0);
        synced.clone_from(written);
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), redb::BackendError> {
        self.1.step()?;
        lock(&self.0).0[offset as usize..][..data.len()].copy_from_slice(data);
        Ok(())
    }
}

/// A file sink that may fail before a write, halfway through it, or after it.
struct Fused(Box<dyn Sink>, Fuse, std::path::PathBuf);

impl Sink for Fused {
    fn open(&mut self, checkpoint: Option<&[u8]>) -> Result {
        self.0.open(checkpoint)
    }

    fn publish(&mut self, rows: &SinkBatch) -> Result {
        self.1.step()?;
        self.0.publish(rows)?;
        let file = std::fs::File::options().write(true).open(&self.2)?;
        self.1.step().or_else(|blown| file.set_len(file.metadata()?.len() - 3).and(Err(blown)))?;
        Ok(self.1.step()?)
    }

    fn checkpoint(&self) -> Result<Vec<u8>> {
        self.0.checkpoint()
    }
}

fn run(folder: &Path, disk: &Disk, steps: i64) -> Result {
    let app = App::new().computation::<sum>();
    let spec = app.pipeline(None, Code::Registered)?.spec;
    let plan = Plan::new(&spec, &app.registry, &BTreeMap::new())?;
    let container = Container::build(
        &app.registry,
        &app.provided,
        None,
        &mut Settings::default(),
        Arc::default(),
    )?;
    let (mut binder, out) = (Binder::new(&spec, &app.registry, &container), folder.join("out.csv"));
    disk.1.0.store(i64::MAX, Ordering::Relaxed);
    let store = Store::on(disk.clone(), "the disk".into(), true)?;
    disk.1.0.store(steps, Ordering::Relaxed);
    let setup = Setup {
        processors: plan
            .nodes
            .iter()
            .map(|node| Ok(binder.bind(node)?.map(|code| Box::new(code) as _)))
            .collect::<Result<_>>()?,
        sources: [(
            "numbers_reader".into(),
            Box::new(FileSource::new(vec![folder.join("in.csv")], false, false)) as Box<dyn Source>,
        )]
        .into(),
        sinks: [(
            "sums".into(),
            Box::new(Fused(
                open_sink(&out, &spec.streams["sums"], true, false)?,
                disk.1.clone(),
                out,
            )) as _,
        )]
        .into(),
        dead_letters: None,
        tables: BTreeMap::new(),
        storage: Storage::Open(Arc::new(store)),
        clock: Clock::default(),
        salt: 0,
        threads: 2,
        follow: false,
        fast_forward: false,
        stats: Stats::default(),
    };
    let mut engine = Engine::open(plan, setup)?;
    while engine.step()? != Step::Done {
        engine.flush()?;
    }
    engine.close()
}

#[test]
fn output_is_exact_whichever_step_fails() -> Result {
    let table = |row: &dyn Fn(u64) -> u64| {
        String::from_iter(
            ["key,n\n".to_owned()]
                .into_iter()
                .chain((0..150).map(|n| format!("{},{}\n", n % 2, row(n)))),
        )
    };
    for loses_power in [false, true] {
        for steps in 0.. {
            let (folder, disk) = (tempfile::tempdir()?, Disk::default());
            let output =
                || std::fs::read_to_string(folder.path().join("out.csv")).unwrap_or_default();
            std::fs::write(folder.path().join("in.csv"), table(&|_| 1))?;
            if run(folder.path(), &disk, steps).is_ok() {
                assert!(steps > 30, "the run has only {steps} steps");
                break;
            }
            if loses_power {
                let (written, synced) = &mut *lock(&disk.0);
                written.clone_from(synced);
            }
            let seen = output();
            run(folder.path(), &disk, i64::MAX)
                .map_err(|error| error.context(format!("after {steps} steps")))?;
            assert!(
                output() == table(&|n| n / 2 + 1) && output().starts_with(&seen),
                "after {steps} steps"
            );
        }
    }
    Ok(())
}
