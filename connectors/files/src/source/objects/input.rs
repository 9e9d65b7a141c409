//! Which objects an input has.

use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use flow_connector_api::Override;
use flow_connector_api::objects::{Listed, Objects};
use flow_core::Result;
use flow_core::schema::Schema;

use crate::source::find::Input;
use crate::source::sample::columns_in;

/// How often an input that is followed is listed, at most. Each listing is paid for.
pub const LISTING_PERIOD: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct ObjectInput {
    /// The whole bucket.
    pub(super) objects: Arc<dyn Objects>,
    pub(super) keys: Arc<Input>,
    pub(super) resync: Override,
}

/// Tells whether an input's objects have changed, without ever waiting for the server.
pub struct ObjectWatch {
    pub input: ObjectInput,
    seen: Option<Vec<Listed>>,
    listing: Option<JoinHandle<Result<Vec<Listed>>>>,
    listed_at: Option<Instant>,
}

impl ObjectInput {
    /// `keys` is an object, a folder of them, or a glob.
    pub fn new(objects: Arc<dyn Objects>, keys: &str, resync: Override) -> Result<Self> {
        Ok(Self { objects, keys: Arc::new(Input::of_key(keys)?), resync })
    }

    pub(super) fn url_of(&self, key: &str) -> String {
        format!("{}/{key}", self.objects)
    }

    /// All are listed each time, as a new one may have any name. Empty ones may stand for folders.
    pub(super) fn list(&self, objects: &dyn Objects) -> Result<Vec<Listed>> {
        let root = self.keys.root.to_string_lossy();
        let mut found = objects.list(&root, "")?;
        found.retain(|object| object.size > 0 && self.keys.has_key(&object.key));
        if found.is_empty() && !self.keys.is_glob() && !root.is_empty() {
            found.extend(objects.find(&root)?);
        }
        Ok(found)
    }

    /// Those of its first object.
    pub fn columns(&self) -> Result<Schema> {
        let first =
            self.list(&*self.objects)?.into_iter().next().ok_or("there is no such object")?;
        columns_in(
            self.objects.download(&first)?.ok_or("it has just been replaced")?,
            Path::new(&first.key),
        )
    }
}

impl ObjectWatch {
    pub fn new(input: ObjectInput) -> Self {
        Self { input, seen: None, listing: None, listed_at: None }
    }

    /// The first listing counts as a change, since the rows may have been read before it.
    pub fn has_changed(&mut self) -> bool {
        if self.listing.is_none() && self.listed_at.is_none_or(|at| at.elapsed() > LISTING_PERIOD) {
            let input = self.input.clone();
            self.listing = Some(std::thread::spawn(move || input.list(&*input.objects)));
            self.listed_at = Some(Instant::now());
            return false;
        }
        match self
            .listing
            .take_if(|listing| listing.is_finished())
            .and_then(|listing| listing.join().ok())
        {
            Some(Ok(now)) => self.seen.replace(now) != self.seen,
            Some(Err(error)) => {
                tracing::warn!(
                    "a table keeps its old rows, as {} cannot be listed: {error}",
                    self.input.objects
                );
                false
            }
            None => false,
        }
    }
}
