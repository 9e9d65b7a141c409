//! Names and edits that apply to the config as a document.

use crate::yson::{Map, Yson};

/// The id under which computations and resources require the companion's process.
pub const COMPANION_MANAGER: &str = "CompanionManager";
/// The class of the resource that runs a companion of any language.
pub const MANAGER_CLASS: &str = "NYT::NFlow::NCompanion::TCompanionManager";
/// The class of a resource that lives in the companion.
pub const RESOURCE_CLASS: &str = "NYT::NFlow::NCompanion::TCompanionResource";

/// Edits the map at `path`, making it if need be. Anything else there is left for the checks to report.
pub fn section(root: &mut Yson, path: &[&str], edit: impl FnOnce(&mut Map)) {
    if *root == Yson::Entity {
        *root = Map::default().into();
    }
    match (root.as_map_mut(), path) {
        (Some(map), []) => edit(map),
        (Some(map), [key, rest @ ..]) => section(map.get_or_insert(*key, Yson::Entity), rest, edit),
        (None, _) => {}
    }
}
