//! The connectors that URLs name.

use flow_connector_api::{AnySink, AnySource, Override, Overrides, TimeCheck, Url};
use flow_core::Result;
use flow_core::schema::Schema;
use flow_core::wording::choices;
use flow_engine::{Node, TableSource};
use flow_http::Listeners;
#[cfg(feature = "kafka")]
use flow_kafka::{KafkaInput, KafkaOutput};
#[cfg(feature = "postgres")]
use flow_postgres::{LookupTable, PostgresInput, PostgresOutput};

use super::given::resync_of;
use crate::pipeline::local::host::Host;
use crate::pipeline::local::values::source_schema;
use crate::pipeline::run_options::RunOptions;

pub struct Servers<'a> {
    pub options: &'a RunOptions,
    pub host: &'a Host,
    pub overrides: &'a Overrides,
}

/// What the sources of a run have in common.
#[derive(Default)]
pub struct Shared {
    listeners: Listeners,
    #[cfg(feature = "postgres")]
    databases: flow_postgres::Databases,
}

/// Why a URL is of no use as `what`, which takes the schemes `taken`.
fn unusable(url: &Url, what: &str, taken: &[&str]) -> flow_core::Error {
    let scheme = url.scheme.replace("postgresql", "postgres");
    match scheme.as_str() {
        feature if taken.contains(&feature) => {
            format!("this needs the feature `{feature}` of flow-runtime").into()
        }
        known if Url::SCHEMES.contains(&known) => {
            format!("{what} cannot be {known}://; it is a file, or {}://", taken.join(":// or "))
                .into()
        }
        other => format!("there is no scheme `{other}`; {}", choices(other, taken.iter().copied()))
            .into(),
    }
}

impl Servers<'_> {
    /// `name` is that of a source or a stream.
    pub fn resync(&self, name: &str) -> Override {
        let option = match self.host {
            Host::Service(_) => format!("`Options::resync({name:?})`"),
            _ => format!("--resync {name}"),
        };
        self.overrides.get(&resync_of(name), option)
    }

    pub fn source(&self, url: &Url, node: &Node, shared: &mut Shared) -> Result<AnySource> {
        let schema = source_schema(node)?;
        match url.scheme.as_str() {
            "http" | "https" => shared.listeners.source(
                url,
                TimeCheck::new(&node.spec, schema),
                self.options.finish,
            ),
            #[cfg(feature = "kafka")]
            "kafka" => {
                let options = flow_kafka::source_options(url, &self.options.kafka, schema)?;
                Ok(KafkaInput::new(options, self.resync(node.source_name())).into())
            }
            #[cfg(feature = "postgres")]
            "postgres" | "postgresql" => Ok(PostgresInput::new(
                url,
                schema,
                self.resync(node.source_name()),
                &shared.databases,
            )?
            .into()),
            _ => Err(unusable(url, "an input", &["kafka", "postgres", "http", "https"])),
        }
    }

    #[cfg_attr(not(any(feature = "kafka", feature = "postgres")), expect(unused_variables))]
    pub fn sink(&self, url: &Url, stream: &str, schema: &Schema) -> Result<AnySink> {
        match url.scheme.as_str() {
            #[cfg(feature = "kafka")]
            "kafka" => {
                let options = flow_kafka::sink_options(url, &self.options.kafka, schema)?;
                Ok(KafkaOutput::new(options, self.resync(stream)).into())
            }
            #[cfg(feature = "postgres")]
            "postgres" | "postgresql" => {
                Ok(PostgresOutput::new(url, (stream, schema), self.resync(stream))?.into())
            }
            _ => Err(unusable(url, "an output", &["kafka", "postgres"])),
        }
    }

    /// One sink for several of the pipeline's tables, each with its stream, that go to one database.
    pub fn shared_sink(&self, tables: &[(&Url, (&str, &Schema))]) -> Result<AnySink> {
        match tables {
            #[cfg(feature = "postgres")]
            [(url, first), rest @ ..] => {
                let mut output = PostgresOutput::new(url, *first, self.resync(first.0))?;
                rest.iter().try_for_each(|&(url, table)| output.add(url, table))?;
                Ok(output.into())
            }
            _ => Err("this needs the feature `postgres` of flow-runtime".into()),
        }
    }

    pub fn table(&self, url: &Url) -> Result<Box<dyn TableSource>> {
        match url.scheme.as_str() {
            #[cfg(feature = "postgres")]
            "postgres" | "postgresql" => Ok(Box::new(PostgresTable(LookupTable::new(url)?))),
            _ => Err(unusable(url, "a table", &["postgres"])),
        }
    }
}

#[cfg(feature = "postgres")]
struct PostgresTable(LookupTable);

#[cfg(feature = "postgres")]
impl TableSource for PostgresTable {
    fn rows(&self) -> AnySource {
        self.0.clone().into()
    }

    fn has_changed(&mut self) -> bool {
        self.0.has_fresh_rows()
    }

    fn is_always_watched(&self) -> bool {
        true
    }
}
