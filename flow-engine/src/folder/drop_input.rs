//! Forgetting an input's positions for good.

use flow_core::wording::choices;
use flow_core::{Result, bail};

use crate::commit::Checkpoint;
use crate::plan::Plan;
use crate::store::{Folder, partition_table};

/// It must be one that the code no longer names: `rewind` has one read again.
pub fn drop_input(folder: &Folder, plan: &Plan, input: &str) -> Result {
    folder.change(|stored, commit| {
        let mut checkpoint: Checkpoint = stored.document(Checkpoint::NAME)?;
        let sources = checkpoint.sources_of(input);
        if sources.is_empty() {
            bail!(
                "the data folder has no input `{input}`; {}",
                choices(input, checkpoint.inputs())
            );
        }
        if plan.source_names().any(|name| name == input) {
            bail!("the code still has the input `{input}`; to read it again, use `rewind`");
        }
        for source in sources {
            checkpoint.sources.remove(&source);
            commit.discard(&partition_table(&source));
        }
        commit.put_document(Checkpoint::NAME, &checkpoint)
    })
}
