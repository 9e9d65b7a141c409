//! A path in Cypress, which may name its cluster: `<cluster=main>//home/queue`.

use std::fmt;

use flow_core::yson::{self, Yson};
use flow_core::{Result, bail};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RichPath {
    pub cluster: Option<String>,
    pub path: String,
}

impl RichPath {
    #[must_use]
    pub fn child(&self, name: &str) -> Self {
        Self { path: format!("{}/{name}", self.path), ..self.clone() }
    }

    /// The attributes stand inside the string, or before it.
    pub fn read(value: &Yson) -> Result<Self> {
        let text = value.as_str().ok_or("a path is a string")?;
        let path_start =
            if text.starts_with('<') { text.find(">/").map(|end| end + 1) } else { None };
        let (attributes, path) = text.split_at(path_start.unwrap_or(0));
        if !path.starts_with("//") {
            bail!("`{text}` is not a path in Cypress; start it with `//`");
        }

        let inside: Yson = yson::from_slice(format!("{attributes}#").as_bytes())?;
        let cluster = [&inside, value].into_iter().find_map(|value| match value {
            Yson::Attributed(attributes, _) => attributes.get("cluster")?.as_str(),
            _ => None,
        });
        Ok(Self { cluster: cluster.map(str::to_owned), path: path.trim_end_matches('/').into() })
    }
}

impl fmt::Display for RichPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cluster {
            Some(cluster) => write!(f, "<cluster={cluster:?}>{}", self.path),
            None => f.write_str(&self.path),
        }
    }
}
