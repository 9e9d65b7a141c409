//! The bytes that a value is hashed by. They are a stored format: sketches outlast compilers.

use crate::time::Timestamp;

/// A value that [`ApproxDistinct`](super::ApproxDistinct) can count.
///
/// Unlike `Hash`, it gives the same bytes on every machine and with every compiler. For a type of
/// your own, pass a tuple of its fields, or implement this by calling it on each.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no hash that is the same in every build",
    label = "give it text, bytes, an integer, a UUID, or a tuple of those"
)]
pub trait StableHash {
    /// Gives `write` bytes that only an equal value would give.
    fn write_bytes(&self, write: &mut dyn FnMut(&[u8]));
}

macro_rules! by {
    ($($($ty:ty),+ => |$value:ident| $other:expr;)*) => {$($(
        impl StableHash for $ty {
            fn write_bytes(&self, write: &mut dyn FnMut(&[u8])) {
                let $value = self;
                $other.write_bytes(write);
            }
        }
    )+)*};
}

macro_rules! integers {
    ($($ty:ty),*) => {$(
        impl StableHash for $ty {
            fn write_bytes(&self, write: &mut dyn FnMut(&[u8])) {
                write(&self.to_le_bytes());
            }
        }
    )*};
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),+))*) => {$(
        impl<$($part: StableHash),+> StableHash for ($($part,)+) {
            fn write_bytes(&self, write: &mut dyn FnMut(&[u8])) {
                $(self.$index.write_bytes(write);)+
            }
        }
    )*};
}

integers!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128);
tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));
by! {
    bool => |value| u8::from(*value);
    char => |value| u32::from(*value);
    usize => |value| (*value as u64);
    String => |value| value.as_str();
    Vec<u8> => |value| value.as_slice();
    uuid::Uuid => |value| value.as_bytes().as_slice();
    Timestamp => |value| value.as_secs();
}

impl StableHash for str {
    fn write_bytes(&self, write: &mut dyn FnMut(&[u8])) {
        write(self.as_bytes());
        write(&[0xff]);
    }
}

impl StableHash for [u8] {
    fn write_bytes(&self, write: &mut dyn FnMut(&[u8])) {
        self.len().write_bytes(write);
        write(self);
    }
}

impl<T: StableHash> StableHash for Option<T> {
    fn write_bytes(&self, write: &mut dyn FnMut(&[u8])) {
        u64::from(self.is_some()).write_bytes(write);
        if let Some(value) = self {
            value.write_bytes(write);
        }
    }
}

impl<T: StableHash + ?Sized> StableHash for &T {
    fn write_bytes(&self, write: &mut dyn FnMut(&[u8])) {
        T::write_bytes(self, write);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// They are what `Hash` gave when the first sketches were stored.
    #[test]
    fn the_bytes_never_change() {
        let mut bytes = Vec::<u8>::new();
        ("ab", -2i16, Some(true), &[7u8][..]).write_bytes(&mut |part| bytes.extend(part));
        let expected = b"ab\xff\xfe\xff\x01\0\0\0\0\0\0\0\x01\x01\0\0\0\0\0\0\0\x07";
        assert_eq!(bytes, expected);
    }
}
