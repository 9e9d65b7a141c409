//! The fields of a value that a type skips.

use std::marker::PhantomData;

use serde::Deserialize;

use super::de::{from_slice, read};
use super::reader::{for_each_entry, for_each_item};
use crate::Result;

/// Reads `input` as `T`, and names the fields with a value that it has no place for.
pub fn unread_fields<'de, T: Deserialize<'de>>(input: &'de [u8]) -> Result<Vec<String>> {
    let (_, mut unread) =
        read(input, PhantomData::<T>).map_err(|error| error.message().to_owned())?;
    unread.retain(|value| *value != b"#");
    let mut names = Vec::new();
    name_within(input, &unread, &mut names)?;
    Ok(names)
}

/// `unread` are parts of the same buffer as `value`, in order.
fn name_within(value: &[u8], unread: &[&[u8]], names: &mut Vec<String>) -> Result {
    let span = value.as_ptr_range();
    let unread = &unread[unread.partition_point(|part| part.as_ptr() <= span.start)..];
    let unread = &unread[..unread.partition_point(|part| part.as_ptr() < span.end)];
    if unread.is_empty() {
        return Ok(());
    }
    if value.trim_ascii_start().starts_with(b"[") {
        return for_each_item(value, |item| name_within(item, unread, names));
    }
    for_each_entry(value, |key, entry| {
        if unread.binary_search_by_key(&entry.as_ptr(), |part| part.as_ptr()).is_err() {
            return name_within(entry, unread, names);
        }
        names.push(from_slice(key)?);
        Ok(())
    })
}
