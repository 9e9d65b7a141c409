use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use flow_connector_api::{Overrides, Url};
use flow_core::spec::Spec;
use flow_core::{Error, Result};
use flow_engine::{Plan, Wakeup};
use flow_files::{Answers, Verdict};

use super::servers::{Servers, resync_of};
use crate::pipeline::local::host::Host;
use crate::pipeline::run_options::{IfUnsure, RunOptions, Usage};

/// By name. Any of them may be a URL.
pub type Paths = BTreeMap<String, PathBuf>;

/// What connectors are bound from.
pub struct Binding<'a> {
    pub plan: &'a Plan,
    pub spec: &'a Spec,
    pub options: &'a RunOptions,
    pub host: &'a Host,
    pub wakeup: &'a Wakeup,
    pub overrides: &'a Overrides,
}

/// What a data folder calls the overrides.
const IF_UNSURE: &str = "if-unsure";

pub fn read_overrides(options: &RunOptions) -> Result<Overrides> {
    let resyncs = options.resync.iter().map(|name| resync_of(name));
    let given = resyncs.chain(options.if_unsure.map(|_| IF_UNSURE.to_owned()));
    Overrides::read(options.data_dir.as_deref(), given.collect())
}

impl Binding<'_> {
    pub(super) fn usage(&self, option: &str, problem: impl Display) -> Error {
        Usage(format!("{}: {problem}", self.host.option(option))).into()
    }

    pub(super) fn servers(&self) -> Servers<'_> {
        Servers { options: self.options, host: self.host, overrides: self.overrides }
    }

    /// What `connect` makes of an option's URL; `None` if it is a path.
    pub(super) fn if_url<T>(
        &self,
        option: &str,
        path: &Path,
        connect: impl FnOnce(&Url) -> Result<T>,
    ) -> Result<Option<T>> {
        let url = Url::parse(path).map_err(|error| self.usage(option, error))?;
        url.map(|url| connect(&url).map_err(|error| self.usage(option, error.context(&url))))
            .transpose()
    }

    /// Whether the config's queues and topics may be used. A test must reach no server by them.
    pub(super) fn may_use_cluster(&self) -> bool {
        !matches!(self.host, Host::Test(_))
    }

    /// For the files of the source with this name.
    pub(super) fn answers(&self, source: &str) -> Answers {
        let given = self.options.if_unsure.map(|answer| match answer {
            IfUnsure::New => Verdict::New,
            IfUnsure::Same => Verdict::Same,
        });
        let (new, same) = match self.host {
            Host::Service(_) => ("`if_unsure(IfUnsure::New)`", "`if_unsure(IfUnsure::Same)`"),
            _ => ("`--if-unsure new`", "`--if-unsure same`"),
        };
        let if_unsure = self.overrides.get(IF_UNSURE, self.host.option("if_unsure"));
        Answers { given, new, same, if_unsure, resync: self.servers().resync(source) }
    }
}
