use std::path::{Path, PathBuf};
use std::sync::Arc;

use flow_core::definition::{Component, ComponentDefinition, ComponentType, Recipe};

/// A built-in component: where, inside `--data-dir`, the application may keep files of its own.
#[derive(Debug)]
pub struct DataDir(Option<PathBuf>);

impl DataDir {
    /// The setting that carries it, so that it reaches `--companion` too.
    #[doc(hidden)]
    pub const KEY: &str = "companion.data_dir";

    /// The folder, which may not exist yet. There is none on a cluster, or without `--data-dir`.
    pub fn path(&self) -> Option<&Path> {
        self.0.as_deref()
    }
}

impl Component for DataDir {
    const DEFINITION: &'static ComponentDefinition = &ComponentDefinition {
        provides: ComponentType::of::<Self>(),
        needs: &[],
        location: "flow-runtime",
        recipe: Recipe::Config("companion", |settings, _| {
            Ok(Box::new(Arc::new(Self(
                settings.values.get(Self::KEY).map(|path| PathBuf::from(&path.text)),
            ))))
        }),
        shutdown: None,
    };
}
