use crate::Result;
use crate::record::{Encoder, Field, FieldCodec, Fields, FlowType, Record, RecordType};
use crate::schema::Column;
use crate::time::Timestamp;
use crate::yson::Yson;

/// What a retrying computation sends to its `dead_letters` stream when it gives up.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The computation that gave up.
    pub computation: String,
    /// The input or the timer.
    pub stream: String,
    /// The key's columns, as a JSON object.
    pub key: String,
    /// What [`Context::message_id`](crate::function::Context::message_id) gave its last attempt.
    pub message_id: String,
    /// The message's columns by name; for a timer, its `trigger`.
    pub message: Yson,
    /// The last error.
    pub cause: String,
    /// How many attempts failed; 0 if the key's queue was full.
    pub attempts: u32,
    /// When it gave up.
    pub failed_at: Timestamp,
}

macro_rules! record {
    ($($index:literal $name:ident: $ty:ty),*) => {
        impl Record for DeadLetter {
            type At<'a> = Self;

            const TYPE: &'static RecordType = &RecordType {
                name: "DeadLetter",
                fields: Some(&[$(Field { name: stringify!($name), ty: <$ty>::column_type, kind: None, has_default: false, from: None, is_file: false, notation: || None, zone: None }),*]),
                ..RecordType::PLAIN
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

record!(
    0 computation: String, 1 stream: String, 2 key: String, 3 message_id: String,
    4 message: Yson, 5 cause: String, 6 attempts: u32, 7 failed_at: Timestamp
);
