//! `backup`, `rewind`, `drop-input`, `drop-slot` and `drop-state`: each does one thing to a data folder, and says what it did.

use std::path::Path;

use flow_connector_api::positions::Target;
use flow_connector_api::url::is_url;
use flow_core::Result;
use flow_engine::Plan;
use flow_engine::store::{self, Folder};

use super::output::print;
use crate::pipeline::{
    BuiltInPositions, Configured, RunOptions, Usage, check_is_path, plan, private_objects,
};

/// Of more, one line gives the count.
const MOST_LINES: usize = 20;

pub fn backup(folder: &Path, target: &Path) -> Result {
    let entries = if is_url(target) {
        store::backup_to_objects(&Folder::at(folder), private_objects(target)?)?
    } else {
        check_is_path("backup", target)?;
        store::backup(folder, target)?
    };
    print(&format!(
        "{} is a backup of {}, with {entries} stored entries",
        target.display(),
        folder.display()
    ))
}

pub(super) fn plan_of(configured: &Configured) -> Result<Plan> {
    let pipeline = configured.assemble(configured.whose_code())?;
    pipeline.problems.into_result()?;
    plan(&pipeline.spec, &configured.app.registry, configured.schemas()?)
}

pub fn drop_input(configured: &Configured, folder: &Path, input: &str) -> Result {
    flow_engine::drop_input(&Folder::at(folder), &plan_of(configured)?, input)?;
    print(&format!("dropped the positions of the input `{input}`"))
}

#[cfg(feature = "postgres")]
pub fn drop_slot(options: &RunOptions) -> Result {
    let folder = options
        .data_dir
        .as_ref()
        .ok_or_else(|| Usage("name the data folder: --data-dir DIR".into()))?;
    let (id, positions) = flow_engine::stored_positions(&Folder::at(folder))?;
    let mut urls = Vec::new();
    for path in options.input.values().flatten() {
        urls.extend(
            flow_connector_api::Url::parse(path)?.filter(|url| url.scheme.starts_with("postgres")),
        );
    }
    print(&flow_postgres::drop_slot(&id, urls, &positions)?.join("\n"))
}

#[cfg(not(feature = "postgres"))]
pub fn drop_slot(_: &RunOptions) -> Result {
    Err("this needs the feature `postgres` of flow-runtime".into())
}

pub fn drop_state(folder: &Path, computation: &str, state: &str) -> Result {
    let dropped = flow_engine::drop_state(&Folder::at(folder), computation, state)?;
    print(&Vec::from_iter(dropped.iter().map(|what| format!("dropped {what}"))).join("\n"))
}

/// Each of `to` is a position, with or without a partition and `=` before it.
pub fn rewind(configured: &Configured, folder: &Path, input: &str, to: &[String]) -> Result {
    let read = |text: &String| {
        let (partition, target) =
            text.rsplit_once('=').map_or((None, &**text), |(name, to)| (Some(name.to_owned()), to));
        let target = target.parse().map_err(|problem| Usage(format!("--to {text}: {problem}")))?;
        Ok((partition, target))
    };
    let mut moves = to.iter().map(read).collect::<Result<Vec<_>, Usage>>()?;
    if moves.is_empty() {
        moves.push((None, Target::Start));
    }

    let plan = plan_of(configured)?;
    let mut lines =
        flow_engine::rewind(&Folder::at(folder), &plan, input, &moves, &BuiltInPositions)?;
    if lines.len() > MOST_LINES {
        let more = lines.split_off(MOST_LINES).len();
        lines.push(format!("and {more} more partitions are moved"));
    }

    lines.push(
        "state and outputs are kept, so rows that are read again will count again".to_owned(),
    );
    if plan.is_paced {
        lines.push(
            "event time does not go back, so those behind the watermark will be late".to_owned(),
        );
    }
    print(&lines.join("\n"))
}
