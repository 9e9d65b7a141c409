//! `provision`.

use flow_core::Result;

use super::arguments::ProvisionFlags;
use super::deploy::{names_a_cluster, preview};
use super::output::print;
use crate::cluster::provision::{Objects, Placement, apply};
use crate::pipeline::{Configured, Usage, report};

pub fn provision(mut configured: Configured, flags: ProvisionFlags) -> Result {
    configured.options.schema.extend(flags.schema);
    let mut pipeline = preview(&mut configured)?;
    if !names_a_cluster(&pipeline) {
        return Err(
            Usage("provision needs a config with `cluster_url`; add --config SPEC".into()).into()
        );
    }
    report(&mut pipeline)?;

    let mut objects = Objects::of(&pipeline, &configured.app.registry, &configured.schemas()?)?;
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
