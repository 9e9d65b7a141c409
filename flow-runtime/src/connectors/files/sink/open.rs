//! Which sink a path means.

use std::path::Path;
use std::{fs, io};

use flow_core::Result;
use flow_core::error::Place;
use flow_core::schema::Schema;

use super::packed::PackedSink;
use super::part_format::PartFormat;
use super::pipe::PipeSink;
use super::plain::FileSink;
use super::rolling::{Roll, RollingSink};
use super::template::Template;
use crate::connectors::codec::Encoder;
use crate::connectors::formats::{Compression, Format, RowWriter};
use crate::connectors::sink::Sink;

#[derive(Clone, Copy)]
pub struct OutputOptions {
    pub escape_formulas: bool,
    pub roll: Roll,
}

/// The sink for `path`, which may be `-` or a template. Nothing is touched until the engine opens it.
pub fn open_sink(path: &Path, schema: &Schema, options: OutputOptions) -> Result<Box<dyn Sink>> {
    let template = Template::parse(path)?;
    let name = template.as_ref().map_or_else(|| path.to_owned(), Template::sample);

    let writer = RowWriter { format: Format::of(&name), escape_formulas: options.escape_formulas };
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

fn is_stream(path: &Path) -> bool {
    let is_device = path.starts_with("/dev") && !path.starts_with("/dev/shm");
    path.as_os_str() == "-"
        || is_device
        || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}
