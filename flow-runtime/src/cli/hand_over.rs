//! `hand-over`.

use std::path::Path;
use std::time::SystemTime;

use flow_core::assembly::Pipeline;
use flow_core::time::Timestamp;
use flow_core::wording::counted;
use flow_core::{Result, bail};
use flow_engine::Export;
use flow_engine::store::{Folder, HandedOver, Store};

use super::arguments::HandOverFlags;
use super::deploy::cluster_objects;
use super::output::print;
use crate::cluster::hand_over::{PipelineNode, Survey, transfer};
use crate::cluster::provision::Objects;
use crate::pipeline::{Configured, plan};

pub fn hand_over(mut configured: Configured, flags: HandOverFlags) -> Result {
    let HandOverFlags { dry_run, undo: is_undoing, proxy, schema, folder } = flags;
    let path = folder.or(&configured.options)?;
    let folder = Folder::at(&path);
    folder.check_exists()?;
    if is_undoing {
        return undo(&path, &folder.open(|_| Ok(()))?.1);
    }

    configured.options.schema.extend(schema);
    let (pipeline, objects) = cluster_objects(&mut configured, "hand-over")?;

    match dry_run {
        true => rehearse(&configured, &pipeline, &objects, &folder),
        false => carry_out(&configured, &pipeline, &objects, &folder, proxy.as_deref()),
    }
}

fn rehearse(
    configured: &Configured,
    pipeline: &Pipeline,
    objects: &Objects,
    folder: &Folder,
) -> Result {
    let mut plan = plan(&pipeline.spec, &configured.app.registry, configured.schemas()?)?;
    folder.read(|stored| {
        let export = Export::open(&mut plan, stored)?;
        export.orphans.iter().for_each(|orphan| tracing::warn!("{orphan}"));
        let mut survey = Survey::of(&export, &pipeline.spec, objects, &configured.options)?;
        if folder.is_in_use()? {
            survey
                .obstacles
                .insert(0, "a run has the data folder; stop it with SIGTERM".to_owned());
        }
        survey.describe().iter().try_for_each(|line| print(&format!("would move {line}")))?;
        refuse(&survey.obstacles)?;
        print("nothing in the data folder stands in the way; the cluster was not asked")
    })
}

/// `address` stands in for `cluster_url`.
fn carry_out(
    configured: &Configured,
    pipeline: &Pipeline,
    objects: &Objects,
    folder: &Folder,
    address: Option<&str>,
) -> Result {
    let target = format!("{} on {}", objects.node, objects.cluster_url);
    let (earlier, store) = folder.open(HandedOver::read)?;
    if let Some(HandedOver { to, .. }) = earlier.as_ref().filter(|mark| mark.to != target) {
        bail!(
            "the data folder has been handed over to {to}; if that is not to run, take it back with `hand-over --undo`"
        );
    }

    let mut plan = plan(&pipeline.spec, &configured.app.registry, configured.schemas()?)?;
    let export = Export::open(&mut plan, store.read())?;
    export.orphans.iter().for_each(|orphan| tracing::warn!("{orphan}"));
    let survey = Survey::of(&export, &pipeline.spec, objects, &configured.options)?;
    let node = PipelineNode::connect(objects, address)?;
    refuse(&[survey.obstacles.clone(), node.obstacles(&survey, earlier.as_ref())?].concat())?;

    let mark = earlier.unwrap_or_else(|| HandedOver {
        to: target.clone(),
        id: format!("{:032x}", fastrand::u128(..)),
        time: Timestamp::from(SystemTime::now()).as_secs(),
    });
    HandedOver::write(Some(&mark), &store)?;
    if let Err(error) = transfer(&export, &survey, &node, &mark) {
        bail!("{error}\nthe hand-over is not finished, so do not launch; run it again");
    }
    survey.describe().iter().try_for_each(|line| print(&format!("moved {line}")))?;
    print(&format!(
        "all was read back; launch {target} with this config, and keep the data folder until you have verified it"
    ))
}

fn refuse(obstacles: &[String]) -> Result {
    if !obstacles.is_empty() {
        bail!(
            "nothing was written, for {}:\n  - {}",
            counted(obstacles.len(), "reason"),
            obstacles.join("\n  - ")
        );
    }
    Ok(())
}

fn undo(path: &Path, store: &Store) -> Result {
    let Some(HandedOver { to, .. }) = HandedOver::read(store.read())? else {
        return print(&format!(
            "{} has not been handed over, and nothing was changed",
            path.display()
        ));
    };
    HandedOver::write(None, store)?;
    print(&format!(
        "{} can run again, from where it had stopped\n{to} must not run beside it; if it has run, what it has written will be written again",
        path.display()
    ))
}
