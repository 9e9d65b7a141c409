//! Writing the rows and the offsets, and reading them back. All of it may be repeated.

use flow_core::error::Place;
use flow_core::wording::shorten;
use flow_core::yson::{self, Map, Yson};
use flow_core::{Result, bail};
use flow_engine::Export;
use flow_engine::store::HandedOver;
use flow_yt::{Proxy, rows};

use super::pipeline_node::PipelineNode;
use super::progress::Progress;
use super::rows::{Found, Rows};
use super::survey::Survey;

/// A batch ends at either of these.
const BATCH_ROWS: usize = 5_000;
const BATCH_BYTES: usize = 4 << 20;

/// Rows as a proxy takes them, and their keys in the same form.
#[derive(Default)]
struct Batch {
    rows: Vec<u8>,
    keys: Vec<u8>,
    count: usize,
}

type Step = fn(&Proxy, Map, Batch) -> Result;

/// Nothing must stand in the way, and the folder must have its `mark`.
pub fn transfer(
    export: &Export<'_>,
    survey: &Survey<'_>,
    pipeline: &PipelineNode<'_>,
    mark: &HandedOver,
) -> Result {
    pipeline.lock(mark)?;

    // All is written before any is read, so two keys that a table takes for one are found out.
    let total = survey.rows.iter().map(|(_, count)| count).sum();
    for (verb, step) in [("written", insert as Step), ("read back", compare)] {
        let mut progress = Progress::new(verb, total);
        for (rows, _) in &survey.rows {
            for_each_batch(export, rows, mark, &mut |batch| {
                let count = batch.count;
                let parameters = Map::from_iter([("path", rows.table.path.as_str())]);
                step(pipeline.clusters.of(&rows.table), parameters, batch)?;
                progress.add(count);
                Ok(())
            })?;
        }
        progress.finish();
    }

    for offsets in &survey.offsets {
        offsets.write(&pipeline.clusters).at(|| offsets.describe())?;
    }
    if let Some(sign) = pipeline.sign_of_a_run()? {
        bail!("{sign}");
    }
    pipeline.unlock()
}

fn for_each_batch(
    export: &Export<'_>,
    rows: &Rows<'_>,
    mark: &HandedOver,
    take: &mut dyn FnMut(Batch) -> Result,
) -> Result {
    let mut batch = Batch::default();
    rows.visit(export, mark.time, &mut |found| {
        let row = match found {
            Found::Row(row) => row,
            Found::TooLarge(key) => bail!("the value of {key} is too large"),
        };
        rows::encode(row.iter().copied(), &mut batch.rows);
        rows::encode(row[..rows.key_width()].iter().copied(), &mut batch.keys);
        batch.count += 1;
        let is_full = batch.count >= BATCH_ROWS || batch.rows.len() >= BATCH_BYTES;
        if is_full { take(std::mem::take(&mut batch)) } else { Ok(()) }
    })?;
    if batch.count > 0 { take(batch).at(|| rows.describe()) } else { Ok(()) }
}

fn insert(proxy: &Proxy, parameters: Map, batch: Batch) -> Result {
    proxy.upload("insert_rows", parameters, batch.rows).map(drop)
}

fn compare(proxy: &Proxy, mut parameters: Map, batch: Batch) -> Result {
    parameters.insert("keep_missing_rows", true);
    let reply = proxy.upload("lookup_rows", parameters, batch.keys)?;
    let mut found = rows::split(&reply)?.into_iter();
    for written in rows::split(&batch.rows)? {
        if !has_values_of(found.next().unwrap_or(b"#"), written)? {
            let row = shorten(yson::from_slice::<Yson>(written)?.to_string(), 300);
            bail!("the table does not give back the row {row}");
        }
    }
    Ok(())
}

/// Whether a row that was looked up has each value of the one that was written.
fn has_values_of(found: &[u8], written: &[u8]) -> Result<bool> {
    if found.trim_ascii() == b"#" {
        return Ok(false);
    }
    let mut theirs = Vec::new();
    rows::for_each_column(found, |name, value| {
        theirs.push((name.to_vec(), value));
        Ok(())
    })?;

    // A table may spell the same value otherwise.
    let normalized = |value| Result::<_>::Ok(yson::to_binary(&yson::from_slice::<Yson>(value)?)?);
    let mut is_same = true;
    rows::for_each_column(written, |name, ours| {
        let value =
            theirs.iter().find(|(own, _)| own == name).map_or(&b"#"[..], |(_, value)| value);
        is_same &= value == ours || normalized(value)? == normalized(ours)?;
        Ok(())
    })?;
    Ok(is_same)
}
