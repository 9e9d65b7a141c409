//! Objects whose outages are waited out, and shown meanwhile.

use std::fmt;
use std::fs::File;
use std::sync::Arc;

use flow_core::Result;
use flow_core::error::Place;

use super::{Listed, Objects};
use crate::ConnectorContext;
use crate::server::{await_in_run, await_server};

/// A call fails only for good, or as the run stops.
#[derive(Clone)]
pub struct Waiting {
    objects: Arc<dyn Objects>,
    context: ConnectorContext,
}

impl Waiting {
    /// Refuses a place that does not exist, or that is closed to us.
    pub fn open(objects: Arc<dyn Objects>, context: &ConnectorContext) -> Result<Self> {
        await_server(context, || objects.list("_flow", "~")).at(|| &objects)?;
        Ok(Self { objects, context: context.clone() })
    }

    fn call<T>(&self, call: impl Fn(&dyn Objects) -> Result<T>) -> Result<T> {
        await_in_run(&self.context, || call(&*self.objects))
    }
}

impl Objects for Waiting {
    fn list(&self, folder: &str, after: &str) -> Result<Vec<Listed>> {
        self.call(|objects| objects.list(folder, after))
    }

    fn find(&self, key: &str) -> Result<Option<Listed>> {
        self.call(|objects| objects.find(key))
    }

    fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.call(|objects| objects.get(key))
    }

    fn download(&self, object: &Listed) -> Result<Option<File>> {
        self.call(|objects| objects.download(object))
    }

    fn put(&self, key: &str, bytes: &[u8]) -> Result {
        self.call(|objects| objects.put(key, bytes))
    }

    fn put_if_absent(&self, key: &str, bytes: &[u8]) -> Result<bool> {
        self.call(|objects| objects.put_if_absent(key, bytes))
    }

    fn create(&self, key: &str, bytes: &[u8]) -> Result<bool> {
        self.call(|objects| objects.create(key, bytes))
    }

    fn copy(&self, from: &str, to: &str) -> Result {
        self.call(|objects| objects.copy(from, to))
    }

    fn delete(&self, keys: &[String]) -> Result {
        self.call(|objects| objects.delete(keys))
    }
}

impl fmt::Display for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.objects.fmt(f)
    }
}
