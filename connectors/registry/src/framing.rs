//! What comes before a record's body: a 0 and a schema's id, or a 1 and its GUID.

use std::fmt;

use flow_core::uuid::Uuid;
use flow_core::{Result, bail};

/// Newer producers may put those bytes in a header.
pub const KEY_HEADER: &str = "__key_schema_id";
pub const VALUE_HEADER: &str = "__value_schema_id";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SchemaId {
    Number(u32),
    Guid(Uuid),
}

/// No text begins so.
#[inline]
pub fn is_framed(record: &[u8]) -> bool {
    matches!(record, [0, _, _, _, _, ..])
}

impl SchemaId {
    /// Also gives the rest of the record.
    #[inline]
    pub fn of(record: &[u8]) -> Result<(Self, &[u8])> {
        match record.split_first() {
            Some((0, rest)) if let Some((id, body)) = rest.split_first_chunk() => {
                Ok((Self::Number(u32::from_be_bytes(*id)), body))
            }
            Some((1, rest)) if let Some((guid, body)) = rest.split_first_chunk() => {
                Ok((Self::Guid(Uuid::from_bytes(*guid)), body))
            }
            _ => bail!(
                "it does not begin with a schema's id; if the topic is plain JSON, take `registry` out"
            ),
        }
    }

    /// Where the registry has it.
    pub fn path(self) -> String {
        match self {
            Self::Number(id) => format!("schemas/ids/{id}"),
            Self::Guid(guid) => format!("schemas/guids/{guid}"),
        }
    }
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(id) => id.fmt(f),
            Self::Guid(guid) => guid.fmt(f),
        }
    }
}
