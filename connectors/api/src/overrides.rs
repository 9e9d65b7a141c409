//! Options that take a run past one refusal, such as `--resync`. Left on, they answer no other.
//!
//! The data folder has a file that says which of them the last run had, and which a refusal has asked
//! for since. It is no part of the store, as a run that is refused commits nothing.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use flow_core::error::Place;
use flow_core::{Error, ErrorKind, Result};
use flow_host::lock;
use serde::{Deserialize, Serialize};

const FILE: &str = "OVERRIDES";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    Asked,
    Given,
}

/// Those of one run. The default has no data folder.
#[derive(Clone, Default)]
pub struct Overrides {
    path: Option<PathBuf>,
    given: Vec<String>,
    /// By name.
    entries: Arc<Mutex<BTreeMap<String, Entry>>>,
}

/// One option, for one connector.
#[derive(Clone, Default)]
pub struct Override {
    /// As the user writes it.
    pub option: String,
    name: String,
    state: State,
    all: Overrides,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Absent,
    /// It follows a refusal that asked for it.
    Asked,
    Unasked,
    LeftOn,
}

impl Overrides {
    /// `given` has the names of those that this run has.
    pub fn read(folder: Option<&Path>, given: Vec<String>) -> Result<Self> {
        let Some(path) = folder.map(|folder| folder.join(FILE)) else {
            return Ok(Self { given, ..Self::default() });
        };
        let entries = match fs::read(&path) {
            Ok(text) => serde_json::from_slice(&text)
                .at(|| format!("{} is damaged, and may be removed", path.display()))?,
            // What is wrong with the folder itself is reported when it is opened.
            Err(_) => BTreeMap::new(),
        };
        Ok(Self { path: Some(path), given, entries: Arc::new(Mutex::new(entries)) })
    }

    pub fn get(&self, name: &str, option: String) -> Override {
        let state = match lock(&self.entries).get(name) {
            _ if !self.given.iter().any(|given| given == name) => State::Absent,
            None => State::Unasked,
            Some(Entry::Asked) => State::Asked,
            Some(Entry::Given) => State::LeftOn,
        };
        Override { option, name: name.to_owned(), state, all: self.clone() }
    }

    /// Notes that the run has started.
    pub fn record_start(&self) -> Result {
        let given = self.given.iter().map(|name| (name.clone(), Entry::Given));
        self.change(|entries| *entries = given.collect())
    }

    fn change(&self, change: impl FnOnce(&mut BTreeMap<String, Entry>)) -> Result {
        let mut entries = lock(&self.entries);
        let before = entries.clone();
        change(&mut entries);
        let Some(path) = self.path.as_ref().filter(|_| *entries != before) else { return Ok(()) };
        let new = path.with_extension("new");
        let write = || {
            let mut file = fs::File::create(&new)?;
            serde_json::to_writer(&mut file, &*entries)?;
            file.sync_all()?;
            fs::rename(&new, path)
        };
        write().at(|| format!("cannot write {}", path.display()))
    }
}

impl Override {
    pub fn is_given(&self) -> bool {
        self.state != State::Absent
    }

    pub fn is_in_force(&self) -> bool {
        matches!(self.state, State::Asked | State::Unasked)
    }

    /// The same, once the run is past its start: what it meets then is not what the user has seen.
    pub fn spent(&self) -> Self {
        Self { state: if self.is_given() { State::LeftOn } else { self.state }, ..self.clone() }
    }

    /// The same, where a server shows that the last run to write there had it too.
    pub fn repeated(&self) -> Self {
        if self.state == State::Unasked { self.spent() } else { self.clone() }
    }

    /// Refuses to go on past `problem`, or warns of it.
    pub fn allow(&self, problem: &str, way_on: &str) -> Result {
        if !self.is_in_force() {
            return Err(
                self.refusal(format!("{problem}; to {way_on}, run once with {}", self.option))
            );
        }
        tracing::warn!("{problem}; going on, as {} says", self.option);
        Ok(())
    }

    /// The error for a `message` that names the option as the way on.
    pub fn refusal(&self, message: String) -> Error {
        const LEFT_ON: &str = "That option was left on, and answers only once: take it out and run, then give it again";
        let note =
            |entries: &mut BTreeMap<_, _>| _ = entries.insert(self.name.clone(), Entry::Asked);
        let message = match self.state {
            State::LeftOn => format!("{message}. {LEFT_ON}"),
            State::Asked | State::Unasked => message,
            State::Absent => match self.all.change(note) {
                Ok(()) => message,
                Err(error) => format!("{message} ({error})"),
            },
        };
        Error::new(ErrorKind::Permanent, message)
    }
}
