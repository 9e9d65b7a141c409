//! The columns of an input that has no type yet.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;
use std::sync::Arc;

use flow_core::Result;
use flow_core::schema::Schema;
use flow_formats::{Compression, FileFormat, check_is_text, guess_columns};

use super::find::{Input, binary_format_of, list};
use super::read::decoded;

const SAMPLE_BYTES: u64 = 4 << 20;

/// Those of the first file that a path, a folder or a glob has.
pub fn columns_of(path: &Path) -> Result<Schema> {
    let files = list(&[Input::new(path)?])?;
    let first = files
        .iter()
        .find(|found| found.stat.length > 0)
        .ok_or("there is no such file, or it is empty")?;
    columns_in(File::open(&first.path)?, &first.path)
}

/// `name` says what its format is, unless its first bytes do.
pub(super) fn columns_in(file: File, name: &Path) -> Result<Schema> {
    if let Some(format) = binary_format_of(name, || file.try_clone()) {
        return format.codec()?.open(Arc::new(file))?.columns();
    }
    let mut text = Vec::new();
    (&file).rewind()?;
    decoded(file, Compression::of(name), None).take(SAMPLE_BYTES).read_to_end(&mut text)?;
    check_is_text(&text)?;
    guess_columns(&text, FileFormat::of(name), (text.len() as u64) < SAMPLE_BYTES)
}
