//! The connectors that URLs name.

use flow_connector_api::{AnySink, AnySource, Override, Overrides, TimeCheck, Url};
use flow_core::Result;
use flow_core::schema::Schema;
use flow_core::wording::choices;
use flow_engine::{Node, TableSource};
use flow_files::{ObjectWatch, OutputOptions, Roll, open_object_sink};
use flow_http::Listeners;
#[cfg(feature = "kafka")]
use flow_kafka::{KafkaInput, KafkaOutput};
#[cfg(feature = "postgres")]
use flow_postgres::{LookupTable, PostgresInput, PostgresOutput};
use flow_yt::queue::{QueueInput, QueueOutput, SinkOptions, SourceOptions};

use super::objects::{self, object_input};
use crate::pipeline::local::host::Host;
use crate::pipeline::local::values::source_schema;
use crate::pipeline::run_options::RunOptions;

pub(super) fn resync_of(name: &str) -> String {
    format!("resync {name}")
}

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
    let scheme = url.scheme.replace("postgresql", "postgres").replace("delta+s3", "delta");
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
            "yt" | "yt+https" => {
                Ok(QueueInput::new(SourceOptions::of_url(url)?, self.resync(node.source_name()))
                    .into())
            }
            "s3" => Ok(object_input(url, self.resync(node.source_name()))?.into()),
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
            _ => {
                Err(unusable(url, "an input", &["kafka", "postgres", "s3", "yt", "http", "https"]))
            }
        }
    }

    pub fn output_options(&self) -> OutputOptions {
        let roll = Roll {
            size: self.options.roll_size.map_or(Roll::default().size, |size| size.0),
            age: self.options.roll_age.unwrap_or(Roll::default().age),
        };
        OutputOptions { escape_formulas: self.options.escape_formulas.unwrap_or(true), roll }
    }

    pub fn sink(&self, url: &Url, stream: &str, schema: &Schema) -> Result<AnySink> {
        let output = self.output_options();
        match url.scheme.as_str() {
            "s3" => {
                url.expect_options(&[])?;
                open_object_sink(
                    objects::bucket(url, "")?,
                    &url.path,
                    schema,
                    output,
                    self.resync(stream),
                )
            }
            "yt" | "yt+https" => {
                Ok(QueueOutput::new(SinkOptions::of_url(url, schema)?, self.resync(stream)).into())
            }
            #[cfg(feature = "delta")]
            "delta" | "delta+s3" => {
                let gathering =
                    flow_connector_api::Gathering { age: output.roll.age, bytes: output.roll.size };
                Ok(flow_delta::DeltaOutput::new(
                    url,
                    objects::delta_table(url)?,
                    schema,
                    gathering,
                    self.resync(stream),
                )?
                .into())
            }
            #[cfg(feature = "kafka")]
            "kafka" => {
                let options = flow_kafka::sink_options(url, &self.options.kafka, schema)?;
                Ok(KafkaOutput::new(options, self.resync(stream)).into())
            }
            #[cfg(feature = "postgres")]
            "postgres" | "postgresql" => {
                Ok(PostgresOutput::new(url, (stream, schema), self.resync(stream))?.into())
            }
            _ => Err(unusable(url, "an output", &["kafka", "postgres", "s3", "delta", "yt"])),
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
            "s3" => {
                Ok(Box::new(ObjectTable(ObjectWatch::new(object_input(url, Override::default())?))))
            }
            _ => Err(unusable(url, "a table", &["postgres", "s3"])),
        }
    }
}

struct ObjectTable(ObjectWatch);

impl TableSource for ObjectTable {
    fn rows(&self) -> AnySource {
        self.0.input.clone().into()
    }

    fn has_changed(&mut self) -> bool {
        self.0.has_changed()
    }

    fn is_always_watched(&self) -> bool {
        false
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
