//! What `check` goes through of a run on this machine. It starts nothing, and writes nothing.

use flow_core::Result;
use flow_core::spec::Spec;
use flow_engine::store::{Folder, HandedOver};
use flow_engine::{Fit, Node, Remark, Verification, Wakeup};

use super::host::Host;
use super::prepare::{plan, prepare};
use crate::pipeline::configured::Configured;

/// What a run would still have to be given, and whether it would then start.
pub fn rehearse(configured: &mut Configured, spec: &Spec) -> (Vec<String>, Result) {
    let host = Host::Check { needs: Default::default() };
    let outcome = prepare(configured, spec, &host, &Wakeup::default()).map(drop);
    (host.into_needs(), outcome)
}

/// What a start would do to a data folder, and what it would warn of. An error is its refusal.
pub fn try_folder(configured: &Configured, spec: &Spec, folder: &Folder) -> Result<Vec<Remark>> {
    let mut remarks = Vec::from_iter(folder.first_change()?.map(Remark::Change));
    if folder.exists()? {
        folder.read(HandedOver::refuse)?;
        let mut plan = plan(spec, &configured.app.registry, configured.schemas()?)?;
        let is_here = configured.options.companion.is_none();
        let is_async =
            |_, node: &Node| is_here && node.definition.is_some_and(|code| code.awaits.is_some());
        remarks.extend(
            folder
                .read(|stored| Fit::of(&mut plan, stored, &is_async, Verification::Always))?
                .remarks,
        );
    }
    Ok(remarks)
}
