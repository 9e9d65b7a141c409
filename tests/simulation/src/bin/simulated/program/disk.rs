//! The simulated disk: it counts steps, brings on the fault, and keeps the shadow.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use flow_simulation::{DATA, Fault, Script, Shadow};

use super::{calls, report, source};

/// Long enough for other threads to run ahead of a sync that they ought to wait for.
const SYNC_TIME: Duration = Duration::from_millis(1);

static DISK: OnceLock<Disk> = OnceLock::new();

pub struct Disk {
    script: Script,
    working_folder: PathBuf,
    shadow: Shadow,
    /// Held for each step, so that the process dies between steps, with the shadow whole.
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    step: u64,
    /// By inode, the step of the latest sync that has ended.
    synced_at: HashMap<u64, u64>,
    has_lost_reply: bool,
}

/// How much of a write fits.
#[derive(Clone, Copy)]
pub enum Extent {
    Whole,
    Half,
}

impl Extent {
    pub fn of(self, length: usize) -> usize {
        match self {
            Self::Whole => length,
            Self::Half => length.div_ceil(2),
        }
    }
}

pub fn install() {
    let Ok(script) = std::env::var(Script::VARIABLE) else { return };
    let working_folder = std::env::current_dir().unwrap();
    DISK.get_or_init(|| Disk {
        script: serde_json::from_str(&script).unwrap(),
        shadow: Shadow::within(&working_folder),
        working_folder,
        progress: Mutex::default(),
    });
}

/// The disk, if `path` is on it. The shadow's own files are not, so its calls pass straight through.
pub fn holding(path: Option<PathBuf>) -> Option<(&'static Disk, PathBuf)> {
    DISK.get().zip(path).filter(|(disk, path)| path.starts_with(&disk.shadow.disk))
}

/// The number of this run within its trial.
pub fn run() -> u64 {
    DISK.get().map_or(0, |disk| disk.script.run)
}

/// Whether the delivery that has just taken effect is to be reported as failed.
pub fn loses_reply() -> bool {
    let Some(disk) = DISK.get() else { return false };
    let mut progress = disk.progress.lock().unwrap();
    let is_due = disk.script.fault == Some(Fault::LostReply) && progress.step >= disk.script.step;
    is_due && !std::mem::replace(&mut progress.has_lost_reply, true)
}

impl Disk {
    pub fn change<T>(
        &self,
        name: &str,
        path: &Path,
        call: impl FnOnce(Extent) -> io::Result<T>,
    ) -> io::Result<T> {
        let (_progress, extent) = self.step(name, path)?;
        call(extent)
    }

    pub fn remove_folder(&self, path: &Path) -> io::Result<()> {
        self.change("rmdir", path, |_| self.shadow.remove_folder(path))
    }

    /// Covers what was written before it began, and holds only once it has ended.
    pub fn sync(&self, path: &Path) -> io::Result<()> {
        let (progress, _) = self.step("sync", path)?;
        let step = progress.step;
        let synced = match self.shadow.capture(path) {
            Ok(synced) => synced,
            // It is open, but has no name any more.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            Err(error) => panic!("cannot shadow {}: {error}", path.display()),
        };
        drop(progress);

        if path.starts_with(self.working_folder.join(DATA)) {
            source::let_a_round_run();
        }
        std::thread::sleep(SYNC_TIME);

        let mut progress = self.progress.lock().unwrap();
        let latest = progress.synced_at.entry(synced.inode).or_default();
        if step > *latest {
            *latest = step;
            self.shadow.keep(&synced).unwrap();
        }
        Ok(())
    }

    fn step(&self, name: &str, path: &Path) -> io::Result<(MutexGuard<'_, Progress>, Extent)> {
        let mut progress = self.progress.lock().unwrap();
        progress.step += 1;
        let shown = path.strip_prefix(&self.working_folder).unwrap().display();
        report(format!("step {} {name} {shown}", progress.step));

        let is_first = progress.step == self.script.step;
        let code = match self.script.fault.filter(|_| progress.step >= self.script.step) {
            Some(Fault::Kill | Fault::PowerCut) => calls::die(),
            Some(Fault::ErrorOnce) if is_first => libc::EIO,
            Some(Fault::ErrorForGood) => libc::EIO,
            Some(Fault::FullOnce) if is_first => libc::ENOSPC,
            Some(Fault::FullForGood) if is_first && name == "write" => {
                return Ok((progress, Extent::Half));
            }
            Some(Fault::FullForGood) => libc::ENOSPC,
            _ => return Ok((progress, Extent::Whole)),
        };
        report(format!("failed {}", progress.step));
        Err(io::Error::from_raw_os_error(code))
    }
}
