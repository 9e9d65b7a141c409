use crate::Result;
use crate::record::{Encoder, Field, FieldCodec, Fields, FlowType, Record, RecordType};
use crate::schema::Column;
use crate::yson::Yson;

/// What a retrying computation sends to its `dead_letters` stream when it gives up.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The input or the timer.
    pub stream: String,
    /// The key's columns, as a JSON object.
    pub key: String,
    /// The message's columns by name; for a timer, its `trigger`.
    pub message: Yson,
    /// The last error.
    pub cause: String,
    /// How many attempts failed; 0 if the key's queue was full.
    pub attempts: u32,
}

macro_rules! record {
    ($($index:literal $name:ident: $ty:ty),*) => {
        impl Record for DeadLetter {
            type At<'a> = Self;

            const TYPE: &'static RecordType = &RecordType {
                name: "DeadLetter",
                location: "",
                streams: &[],
                fields: Some(&[$(Field { name: stringify!($name), ty: <$ty>::column_type, has_default: false }),*]),
                event_time: None,
            };

            fn from_fields(fields: &Fields<'_, '_>) -> Result<Self> {
                Ok(Self { $($name: fields.get($index, FieldCodec::column())?),* })
            }

            fn encode_field(&self, field: usize, column: &Column, out: &mut Encoder<'_>) -> Result {
                match field {
                    $($index => self.$name.encode(&column.ty, out),)*
                    _ => Ok(()),
                }
            }
        }
    };
}

record!(0 stream: String, 1 key: String, 2 message: Yson, 3 cause: String, 4 attempts: u32);
