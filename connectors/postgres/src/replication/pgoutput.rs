//! The messages of the plugin `pgoutput`, in version 1 of its protocol, which has only committed work.

use flow_core::Result;

use super::position::Lsn;

/// The fields of a message, from the front.
#[derive(Clone, Copy)]
pub struct Fields<'m>(pub &'m [u8]);

impl<'m> Fields<'m> {
    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'m [u8]> {
        Ok(self.0.split_off(..length).ok_or("the server's message is cut short")?)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    #[inline]
    pub fn u16(&mut self) -> Result<u16> {
        Ok(u16::from_be_bytes(self.take(2)?.try_into()?))
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32> {
        Ok(u32::from_be_bytes(self.take(4)?.try_into()?))
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64> {
        Ok(u64::from_be_bytes(self.take(8)?.try_into()?))
    }

    fn text(&mut self) -> Result<&'m str> {
        let text = self.take(memchr::memchr(0, self.0).unwrap_or(self.0.len()))?;
        self.take(1)?;
        Ok(str::from_utf8(text)?)
    }

    #[inline]
    fn tuple(&mut self) -> Result<Vec<Value<'m>>> {
        let count = self.u16()?;
        let mut values = Vec::with_capacity(count.into());
        for _ in 0..count {
            values.push(match self.u8()? {
                b'n' => Value::Null,
                b'u' => Value::Unchanged,
                _ => {
                    let length = self.u32()?;
                    Value::Text(self.take(length as usize)?)
                }
            });
        }
        Ok(values)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Value<'m> {
    Null,
    /// A large one that is stored apart, and that the update has not touched.
    Unchanged,
    Text(&'m [u8]),
}

pub struct RelationColumn<'m> {
    pub name: &'m str,
    pub type_id: u32,
    /// Whether updates and deletes have its old value.
    pub is_in_identity: bool,
}

pub enum Message<'m> {
    /// With where its commit begins, and when that was, in Unix seconds.
    Begin {
        commit: Lsn,
        time: u64,
    },
    /// With where it ends.
    Commit(Lsn),
    /// It comes before a table's first row, and again whenever the table may have been altered.
    Relation {
        id: u32,
        columns: Vec<RelationColumn<'m>>,
    },
    /// An update has the old row only if its key has changed, or the table's identity is full.
    Row {
        relation: u32,
        old: Option<Vec<Value<'m>>>,
        new: Option<Vec<Value<'m>>>,
    },
    Truncate(Vec<u32>),
    Other,
}

/// The seconds from 1970 to 2000, which the server counts from.
const EPOCH: u64 = 946_684_800;

impl<'m> Message<'m> {
    #[inline]
    pub fn read(mut fields: Fields<'m>) -> Result<Self> {
        Ok(match fields.u8()? {
            b'B' => {
                Self::Begin { commit: Lsn(fields.u64()?), time: EPOCH + fields.u64()? / 1_000_000 }
            }
            b'C' => {
                // Its flags, and where it begins.
                fields.take(9)?;
                Self::Commit(Lsn(fields.u64()?))
            }
            b'R' => {
                let id = fields.u32()?;
                // Its schema, its name and its kind of identity.
                fields.text()?;
                fields.text()?;
                fields.u8()?;
                let columns = (0..fields.u16()?).map(|_| {
                    let is_in_identity = fields.u8()? & 1 == 1;
                    let column = RelationColumn {
                        name: fields.text()?,
                        type_id: fields.u32()?,
                        is_in_identity,
                    };
                    fields.u32().map(|_modifier| column)
                });
                Self::Relation { id, columns: columns.collect::<Result<_>>()? }
            }
            b'I' | b'U' | b'D' => {
                let relation = fields.u32()?;
                let mut rows = [None, None];
                while !fields.0.is_empty() {
                    let is_new = fields.u8()? == b'N';
                    rows[usize::from(is_new)] = Some(fields.tuple()?);
                }
                let [old, new] = rows;
                Self::Row { relation, old, new }
            }
            b'T' => {
                let count = fields.u32()?;
                fields.u8()?;
                Self::Truncate((0..count).map(|_| fields.u32()).collect::<Result<_>>()?)
            }
            _ => Self::Other,
        })
    }
}
