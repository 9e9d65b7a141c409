//! Which sink a path means.

use std::io::Read;
use std::path::Path;
use std::{fs, io};

use flow_connector_api::{AnySink, Encoder};
use flow_core::Result;
use flow_core::error::Place;
use flow_core::schema::Schema;
use flow_formats::{BinaryFormat, Compression, FileFormat, RowWriter};

use super::output_file::OutputFile;
use super::packed::PackedSink;
use super::part_format::PartFormat;
use super::pipe::PipeSink;
use super::plain::FileSink;
use super::replaced::ReplacedSink;
use super::rolling::{Roll, RollingSink};
use super::template::Template;

#[derive(Clone, Copy)]
pub struct OutputOptions {
    pub escape_formulas: bool,
    pub roll: Roll,
}

/// The sink for `path`, which may be `-` or a template. Nothing is touched until the engine opens it.
pub fn open_sink(path: &Path, schema: &Schema, options: OutputOptions) -> Result<AnySink> {
    let template = Template::parse(path)?;
    let name = template.as_ref().map_or_else(|| path.to_owned(), Template::sample);
    if let Some(format) = BinaryFormat::of(&name) {
        return open_binary(path, template, format, schema, options.roll).at(|| path.display());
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
        return Ok(rolling(template, format, options.roll));
    }

    let header = writer.header(schema);
    let encoder = Encoder(writer);
    let path = path.to_owned();
    Ok(match compression {
        _ if is_stream(&path) => AnySink::new(move |_, checkpoint| {
            PipeSink::open(path, encoder, &header, compression, checkpoint)
        }),
        Some(compression) => AnySink::new(move |context, checkpoint| {
            let file = OutputFile::new(&path, context.is_durable());
            PackedSink::open(file, encoder, header, compression, checkpoint)
        }),
        None => AnySink::new(move |context, checkpoint| {
            FileSink::open(
                OutputFile::new(&path, context.is_durable()),
                encoder,
                header,
                checkpoint,
            )
        }),
    })
}

fn rolling(template: Template, format: PartFormat, roll: Roll) -> AnySink {
    AnySink::new(move |context, checkpoint| {
        RollingSink::open(template, format, roll, context, checkpoint)
    })
}

/// Whether `path` is a CSV or TSV file whose header is that of `schema`.
pub fn has_columns(path: &Path, schema: &Schema) -> bool {
    let header = RowWriter { format: FileFormat::of(path), escape_formulas: false }.header(schema);
    let mut top = vec![0; header.len()];
    let mut read = || fs::File::open(path)?.read_exact(&mut top);
    !header.is_empty() && !is_stream(path) && read().is_ok() && top == header
}

fn open_binary(
    path: &Path,
    template: Option<Template>,
    format: BinaryFormat,
    schema: &Schema,
    roll: Roll,
) -> Result<AnySink> {
    let codec = format.codec()?;
    codec.check_schema(schema)?;
    match template {
        Some(template) => Ok(rolling(template, PartFormat::Binary(codec), roll)),
        None if is_stream(path) => {
            Err(format!("{format} cannot go to a pipe or a device; name a file").into())
        }
        None => {
            let path = path.to_owned();
            Ok(AnySink::new(move |context, checkpoint| {
                ReplacedSink::open(&path, codec, context, checkpoint)
            }))
        }
    }
}

fn is_stream(path: &Path) -> bool {
    let is_device = path.starts_with("/dev") && !path.starts_with("/dev/shm");
    path.as_os_str() == "-"
        || is_device
        || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}
