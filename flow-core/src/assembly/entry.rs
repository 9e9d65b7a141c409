//! Editing a config without overriding what it says.

use crate::spec::section;
use crate::yson::{Map, Yson};

/// Sets `key` in the map at `path`, unless the config has it.
pub fn set_default(document: &mut Yson, path: &[&str], key: &str, value: impl Into<Yson>) {
    section(document, path, |map| {
        map.get_or_insert(key, value);
    });
}

/// The part of a document that belongs to one computation.
pub struct Entry<'d>(pub &'d mut Yson, pub &'d str);

impl Entry<'_> {
    pub fn edit(&mut self, path: &[&str], edit: impl FnOnce(&mut Map)) {
        section(self.0, &[&["spec", "computations", self.1], path].concat(), edit);
    }

    pub fn default(&mut self, path: &[&str], key: &str, value: impl Into<Yson>) {
        self.edit(path, |map| {
            map.get_or_insert(key, value);
        });
    }

    /// Adds to a list the names that it lacks.
    pub fn include<'n>(
        &mut self,
        path: &[&str],
        key: &str,
        names: impl IntoIterator<Item = &'n str>,
    ) {
        for name in names {
            self.edit(path, |map| match map.get_or_insert(key, Yson::List(Vec::new())) {
                Yson::List(items) if !items.contains(&name.into()) => items.push(name.into()),
                _ => {}
            });
        }
    }
}
