//! Mistakes in the paths of inputs and outputs.

use std::path::{Path, PathBuf};

use flow_files::Template;
use flow_formats::{BinaryFormat, Compression};
use glob::Pattern;

use crate::pipeline::run_options::Usage;

pub fn is_standard(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Whether no file or folder has the path, or matches it.
pub fn is_missing(path: &Path) -> bool {
    let has_match =
        glob::glob(&path.to_string_lossy()).is_ok_and(|mut found| found.next().is_some());
    !is_standard(path) && !path.exists() && !has_match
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
    if let Some(format) = BinaryFormat::of(path).filter(|_| !path.is_dir()) {
        return format
            .codec()
            .map(drop)
            .map_err(|error| Usage(format!("{}: {error}", path.display())));
    }
    const BINARY: [&str; 6] = ["xlsx", "xls", "ods", "bz2", "xz", "zip"];
    let unpacked =
        if Compression::of(path).is_some() { path.with_extension("") } else { path.into() };
    let extension = unpacked.extension().unwrap_or_default();
    if let Some(format) = BinaryFormat::of(&unpacked).filter(|_| !path.is_dir()) {
        return Err(Usage(format!(
            "{}: {format} compresses its own pages; use a plain .{} file",
            path.display(),
            format.extension()
        )));
    }
    match BINARY
        .iter()
        .find(|binary| extension.eq_ignore_ascii_case(binary))
        .filter(|_| !path.is_dir())
    {
        Some(binary) => Err(Usage(format!(
            "{}: .{binary} files are neither read nor written; use plain .csv, .tsv, .jsonl, .yson or .txt, or one of those as .gz or .zst",
            path.display()
        ))),
        None => Ok(()),
    }
}

/// A single binary file is written at the end of a run, which one that follows does not have.
pub fn check_grows(output: &Path) -> Result<(), Usage> {
    if let Some(format) = BinaryFormat::of(output)
        && Template::parse(output).map_err(Usage)?.is_none()
    {
        return Err(Usage(format!(
            "{}: one {format} file cannot grow while the run follows its input; write parts, such as {}/part-{{n}}.{}",
            output.display(),
            output.with_extension("").display(),
            format.extension()
        )));
    }
    Ok(())
}

/// Whether the file, folder or glob `input` takes in what is written to `output`.
fn takes_in(input: &Path, output: &Path, template: Option<&Template>) -> bool {
    let is_glob = !input.exists();
    let input = real(input);
    let given = real(output);
    let sample = template.map_or_else(|| given.clone(), |template| real(&template.sample()));
    let fits = |pattern: &str, depth: usize| {
        let Some(name) = sample.iter().nth(depth).map(|name| name.to_string_lossy()) else {
            return false;
        };
        let mut glob = if is_glob { pattern.to_owned() } else { Pattern::escape(pattern) };
        if sample.iter().nth(depth) != given.iter().nth(depth) {
            // A placeholder may come to have any digits.
            glob = glob.replace("[0-9]", "?").replace(|c: char| c.is_ascii_digit(), "?");
        }
        pattern == name || Pattern::new(&glob).is_ok_and(|glob| glob.matches(&name))
    };

    // How many of the output's components the input's may have matched so far.
    let mut depths = vec![0];
    for pattern in input.iter().map(|pattern| pattern.to_string_lossy()) {
        depths = match depths.first() {
            Some(&least) if is_glob && pattern == "**" => (least..sample.iter().count()).collect(),
            _ => depths
                .iter()
                .filter(|&&depth| fits(&pattern, depth))
                .map(|depth| depth + 1)
                .collect(),
        };
    }
    !depths.is_empty()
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
        let template = Template::parse(output).map_err(Usage)?;
        if outputs[..index].iter().any(|other| is_same(other, output)) {
            return Err(Usage(format!(
                "{} is named for two outputs; give each its own file",
                output.display()
            )));
        }
        if let Some(input) = inputs.clone().find(|input| {
            !is_standard(input)
                && (is_same(input, output) || takes_in(input, output, template.as_ref()))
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
