//! Mistakes in the paths of inputs and outputs.

use std::path::{Path, PathBuf};

use crate::pipeline::run_options::Usage;

pub fn is_standard(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// The path with links resolved, as far as it exists.
fn real(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_default();
    let resolved = path
        .ancestors()
        .find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)));
    resolved.unwrap_or(path)
}

/// Any unknown extension means JSON Lines, which nobody means by these.
pub fn check_is_text(path: &Path) -> Result<(), Usage> {
    const BINARY: [&str; 10] =
        ["xlsx", "xls", "ods", "parquet", "avro", "gz", "bz2", "xz", "zst", "zip"];
    let extension = path.extension().unwrap_or_default();
    match BINARY
        .iter()
        .find(|binary| extension.eq_ignore_ascii_case(binary))
        .filter(|_| !path.is_dir())
    {
        Some(binary) => Err(Usage(format!(
            "{}: .{binary} files are neither read nor written; use plain .csv, .tsv, .jsonl, .yson or .txt",
            path.display()
        ))),
        None => Ok(()),
    }
}

/// Refuses an output that would be written twice, or be read back as input.
pub fn check_overlap<'p>(
    inputs: impl Iterator<Item = &'p PathBuf> + Clone,
    outputs: &[&PathBuf],
) -> Result<(), Usage> {
    let is_file = |path: &Path| {
        !is_standard(path) && path.metadata().map_or(true, |metadata| metadata.is_file())
    };
    let is_same =
        |a: &Path, b: &Path| real(a) == real(b) || same_file::is_same_file(a, b).unwrap_or(false);
    for (index, output) in outputs.iter().enumerate().filter(|(_, output)| is_file(output)) {
        if outputs[..index].iter().any(|other| is_same(other, output)) {
            return Err(Usage(format!(
                "{} is named for two outputs; give each its own file",
                output.display()
            )));
        }
        if let Some(input) = inputs.clone().find(|input| {
            !is_standard(input) && (is_same(input, output) || real(output).starts_with(real(input)))
        }) {
            return Err(Usage(format!(
                "the output {} is, or is inside, the input {}; write it elsewhere",
                output.display(),
                input.display()
            )));
        }
    }
    Ok(())
}
