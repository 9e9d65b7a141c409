//! From a cluster's name in a path to its proxy.

use std::collections::BTreeMap;

use flow_core::error::Place;
use flow_core::{Result, bail, yson};

use crate::{Patience, Proxy, RichPath};

/// Where the cluster's own clients look for addresses by name.
const ALIASES: &str = "YT_PROXY_URL_ALIASING_CONFIG";

pub struct Clusters {
    /// The pipeline's.
    own: Proxy,
    others: BTreeMap<String, Proxy>,
}

impl Clusters {
    /// Finds those that `paths` name. `address` stands in for `url`, which is the pipeline's own.
    pub fn connect<'p>(
        url: &str,
        address: Option<&str>,
        paths: impl IntoIterator<Item = &'p RichPath>,
        patience: &Patience,
    ) -> Result<Self> {
        let aliases: BTreeMap<String, String> = match std::env::var(ALIASES) {
            Ok(text) => yson::from_slice(text.as_bytes()).at(|| ALIASES)?,
            Err(_) => BTreeMap::new(),
        };

        let own = Proxy::new(
            address.unwrap_or(aliases.get(url).map_or(url, String::as_str)),
            patience.clone(),
        )?;

        let mut others = BTreeMap::new();
        let names = Vec::from_iter(paths.into_iter().filter_map(|path| path.cluster.as_ref()));
        let own_name = if names.is_empty() { None } else { own.cluster_name()? };
        for name in names {
            let is_own = name == url || own_name.as_ref() == Some(name);
            let address = match aliases.get(name) {
                _ if is_own => continue,
                Some(address) => address,
                None if name.contains(['.', ':']) => name,
                None => bail!(
                    "a path names the cluster `{name}`, which is not the one at {url}; fix the name, \
                     or export {ALIASES}='{{{name:?}=\"HOST\"}}'"
                ),
            };
            others.insert(name.clone(), Proxy::new(address, patience.clone())?);
        }
        Ok(Self { own, others })
    }

    pub fn of(&self, path: &RichPath) -> &Proxy {
        path.cluster.as_ref().and_then(|name| self.others.get(name)).unwrap_or(&self.own)
    }

    /// A path as the cluster of another must be given it.
    pub fn spell(&self, path: &RichPath, seen_from: &RichPath) -> Result<String> {
        let proxy = self.of(path);
        Ok(match &path.cluster {
            _ if std::ptr::eq(proxy, self.of(seen_from)) => path.path.clone(),
            Some(_) => path.to_string(),
            None => RichPath { cluster: proxy.cluster_name()?, ..path.clone() }.to_string(),
        })
    }
}
