//! Which sink a path means.

use std::io::Read;
use std::path::Path;
use std::{fs, io};

use flow_connector_api::{Encoder, Sink};
use flow_core::Result;
use flow_core::error::Place;
use flow_core::schema::Schema;
use flow_formats::{Compression, FileFormat, RowWriter, is_parquet};

use super::packed::PackedSink;
use super::part_format::PartFormat;
use super::pipe::PipeSink;
use super::plain::FileSink;
use super::rolling::{Roll, RollingSink};
use super::template::Template;

#[derive(Clone, Copy)]
pub struct OutputOptions {
    pub escape_formulas: bool,
    pub roll: Roll,
}

/// The sink for `path`, which may be `-` or a template. Nothing is touched until the engine opens it.
pub fn open_sink(path: &Path, schema: &Schema, options: OutputOptions) -> Result<Box<dyn Sink>> {
    let template = Template::parse(path)?;
    let name = template.as_ref().map_or_else(|| path.to_owned(), Template::sample);
    if is_parquet(&name) {
        return open_parquet(path, template, schema, options.roll).at(|| path.display());
    }

    let writer =
        RowWriter { format: FileFormat::of(&name), escape_formulas: options.escape_formulas };
    writer.check(schema).at(|| path.display())?;
    let compression = Compression::of(&name);
    if let Some(compression) = compression {
        // This build may lack it.
        compression.pack(io::empty(), io::sink()).at(|| path.display())?;
    }
    if let Some(template) = template {
        let format = PartFormat::Text(writer, compression);
        return Ok(Box::new(RollingSink::new(template, format, options.roll)));
    }

    let header = writer.header(schema);
    let encoder = Encoder(writer);
    Ok(match compression {
        _ if is_stream(path) => Box::new(PipeSink::new(path, encoder, header, compression)),
        Some(compression) => Box::new(PackedSink::new(path, encoder, header, compression)),
        None => Box::new(FileSink::new(path, encoder, header)),
    })
}

/// Whether `path` is a CSV or TSV file whose header is that of `schema`.
pub fn has_columns(path: &Path, schema: &Schema) -> bool {
    let header = RowWriter { format: FileFormat::of(path), escape_formulas: false }.header(schema);
    let mut top = vec![0; header.len()];
    let mut read = || fs::File::open(path)?.read_exact(&mut top);
    !header.is_empty() && !is_stream(path) && read().is_ok() && top == header
}

#[cfg(feature = "parquet")]
fn open_parquet(
    path: &Path,
    template: Option<Template>,
    schema: &Schema,
    roll: Roll,
) -> Result<Box<dyn Sink>> {
    flow_formats::parquet::check_schema(schema)?;
    match template {
        Some(template) => Ok(Box::new(RollingSink::new(template, PartFormat::Parquet, roll))),
        None if is_stream(path) => {
            Err("Parquet cannot go to a pipe or a device; name a file".into())
        }
        None => Ok(Box::new(super::replaced::ReplacedSink::new(path, schema))),
    }
}

#[cfg(not(feature = "parquet"))]
fn open_parquet(_: &Path, _: Option<Template>, _: &Schema, _: Roll) -> Result<Box<dyn Sink>> {
    Err(flow_formats::NO_PARQUET.into())
}

fn is_stream(path: &Path) -> bool {
    let is_device = path.starts_with("/dev") && !path.starts_with("/dev/shm");
    path.as_os_str() == "-"
        || is_device
        || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}
