//! `provision`.

use flow_core::Result;

use super::arguments::ProvisionFlags;
use super::deploy::cluster_objects;
use super::output::print;
use crate::cluster::provision::{Placement, apply};
use crate::pipeline::Configured;

pub fn provision(mut configured: Configured, flags: ProvisionFlags) -> Result {
    configured.options.schema.extend(flags.schema);
    let (_, mut objects) = cluster_objects(&mut configured, "provision")?;
    objects.place(&Placement { partitions: flags.partitions, bundle: flags.tablet_cell_bundle });
    if flags.dry_run {
        return print(&objects.to_string());
    }

    let mut has_changed = false;
    apply(&objects, flags.proxy.as_deref(), &mut |change| {
        has_changed = true;
        print(&change)
    })?;
    print(if has_changed { "all is in place" } else { "all was in place, and nothing was changed" })
}
