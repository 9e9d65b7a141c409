use serde::Serialize;
use serde::de::DeserializeOwned;

/// A key or a value that a collection can hold.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be kept in a collection",
    label = "it is stored through serde",
    note = "add `#[derive(Serialize, Deserialize)]` to it"
)]
pub trait Element: Serialize + DeserializeOwned + Send + Sync + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Element for T {}
