//! State that is a collection, whose cost per operation is the logarithm of its size.
//!
//! Each is a B+ tree whose root is the key's value, so a small one costs what any value does. The
//! other pages are decoded when they are reached, and encoded only if they have changed. A host
//! that has one value per key gets them inside that value.

mod element;
mod list;
mod map;
mod node;
mod paged;
mod pages;
mod set;
#[cfg(test)]
mod tests;
mod tree;
mod untyped;

pub use element::Element;
pub use list::{ListMut, ListState};
pub use map::{MapMut, MapState};
pub(crate) use paged::Paged;
pub use pages::{PageReader, PageWriter};
pub use set::{SetMut, SetState};
pub use tree::{Collection, Header, Tree};
pub use untyped::{ReadPage, Untyped, fold};

/// The field of a collection, for the attribute.
pub trait CollectionField {
    /// What the state holds.
    type Root;
}
