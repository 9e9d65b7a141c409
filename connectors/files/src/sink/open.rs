//! Which sink a path means.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use flow_connector_api::objects::Objects;
use flow_connector_api::{AnySink, Encoder, Override};
use flow_core::error::Place;
use flow_core::schema::Schema;
use flow_core::{Result, bail};
use flow_formats::{BinaryFormat, Compression, FileFormat, RowWriter};

use super::objects::ObjectOutput;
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
    let format = format_of(&name, schema, options).at(|| path.display())?;
    let (writer, compression) = match (template, format) {
        (Some(template), _) => {
            return Ok(AnySink::new(move |context, checkpoint| {
                RollingSink::open(template, format, options.roll, context, checkpoint)
            }));
        }
        (None, PartFormat::Binary(_)) if is_stream(path) => {
            bail!("{}: this format cannot go to a pipe or a device; name a file", path.display())
        }
        (None, PartFormat::Binary(codec)) => {
            return Ok(AnySink::new(move |context, checkpoint| {
                ReplacedSink::open(&name, codec, context, checkpoint)
            }));
        }
        (None, PartFormat::Text(writer, compression)) => (writer, compression),
    };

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

/// The same for parts whose keys in a bucket follow a template.
pub fn open_object_sink(
    objects: Arc<dyn Objects>,
    keys: &str,
    schema: &Schema,
    options: OutputOptions,
    resync: Override,
) -> Result<AnySink> {
    let template = Template::parse(Path::new(keys))?
        .ok_or("an object cannot grow; write parts, such as s3://BUCKET/out/part-{n}.jsonl")?;
    let format = format_of(&template.sample(), schema, options)?;
    Ok(ObjectOutput { objects, template, format, roll: options.roll, resync }.into())
}

/// Refuses one that this build lacks, or that cannot hold the columns.
fn format_of(name: &Path, schema: &Schema, options: OutputOptions) -> Result<PartFormat> {
    if let Some(format) = BinaryFormat::of(name) {
        let codec = format.codec()?;
        return codec.check_schema(schema).map(|()| PartFormat::Binary(codec));
    }
    let writer =
        RowWriter { format: FileFormat::of(name), escape_formulas: options.escape_formulas };
    writer.check(schema)?;
    let compression = Compression::of(name);
    compression.map(|compression| compression.pack(io::empty(), io::sink())).transpose()?;
    Ok(PartFormat::Text(writer, compression))
}

/// Whether `path` is a CSV or TSV file whose header is that of `schema`.
pub fn has_columns(path: &Path, schema: &Schema) -> bool {
    let header = RowWriter { format: FileFormat::of(path), escape_formulas: false }.header(schema);
    let mut top = vec![0; header.len()];
    let mut read = || fs::File::open(path)?.read_exact(&mut top);
    !header.is_empty() && !is_stream(path) && read().is_ok() && top == header
}

fn is_stream(path: &Path) -> bool {
    let is_device = path.starts_with("/dev") && !path.starts_with("/dev/shm");
    path.as_os_str() == "-"
        || is_device
        || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}
