//! The constant description of a record.

use crate::schema::{Column, Hints, Notation, Schema, Type};

/// What the compiler knows of a [`Record`](super::Record).
#[derive(Debug)]
pub struct RecordType {
    /// The Rust name, for messages.
    pub name: &'static str,
    /// The file and line of the declaration, which also tell two types apart.
    pub location: &'static str,
    /// The streams that it claims.
    pub streams: &'static [&'static str],
    /// Its columns; `None` for [`Row`](super::Row), which takes any.
    pub fields: Option<&'static [Field]>,
    /// The field that holds event time.
    pub event_time: Option<EventTime>,
}

/// One field of a [`RecordType`].
#[derive(Debug)]
pub struct Field {
    /// The column's name.
    pub name: &'static str,
    /// The inferred type.
    pub ty: fn() -> Type,
    /// Null reads as the field's default.
    pub has_default: bool,
    /// See [`Hints::from`].
    pub from: Option<&'static str>,
    /// See [`Hints::notation`].
    pub notation: fn() -> Option<Notation>,
}

/// A field marked `#[event_time]`.
#[derive(Debug)]
pub struct EventTime {
    /// The column's name.
    pub column: &'static str,
    /// An integer counts milliseconds, not seconds.
    pub millis: bool,
    /// How far out of order a source may deliver it, as a spec writes durations.
    pub out_of_orderness: &'static str,
    /// After how long a silent partition stops holding the watermark back.
    pub idle_after: Option<&'static str>,
    /// How far ahead of its partition a lone row may move the watermark. A cluster has no such rule.
    pub max_lead: Option<&'static str>,
}

impl Field {
    fn column(&self) -> Column {
        let ty = (self.ty)();
        // YTsaurus has no required `any`.
        let nullable = self.has_default || ty == Type::Any;
        Column {
            hints: Hints { from: self.from.map(str::to_owned), notation: (self.notation)() },
            ..Column::new(self.name, if nullable { ty.nullable() } else { ty })
        }
    }
}

impl RecordType {
    /// The columns as the fields' own types have them.
    pub fn field_schema(&self) -> Option<Schema> {
        Some(self.fields?.iter().map(Field::column).collect())
    }

    /// The schema that the type infers for a stream.
    pub fn schema(&self) -> Option<Schema> {
        let mut schema = self.field_schema()?;
        for column in &mut schema.columns {
            // A cluster reads event time from seconds, milliseconds or text, never microseconds.
            let is_event_time =
                self.event_time.as_ref().is_some_and(|time| time.column == column.name);
            if is_event_time && *column.ty.required() == Type::Timestamp {
                column.ty =
                    if column.ty.is_optional() { Type::Utf8.nullable() } else { Type::Utf8 };
                column.hints.notation.get_or_insert(Notation::Time);
            }
        }
        Some(schema)
    }

    /// Whether both describe one Rust type.
    pub fn is(&self, other: &RecordType) -> bool {
        (self.name, self.location) == (other.name, other.location)
    }

    /// Whether the type has, or may have, the column.
    pub const fn has_column(&self, name: &str) -> bool {
        let Some(mut fields) = self.fields else {
            return true;
        };
        while let [field, rest @ ..] = fields {
            if same_text(field.name, name) {
                return true;
            }
            fields = rest;
        }
        false
    }

    /// Whether the type may travel on the stream: it claims that one, or none.
    pub const fn allows_stream(&self, name: &str) -> bool {
        let mut streams = self.streams;
        while let [stream, rest @ ..] = streams {
            if same_text(stream, name) {
                return true;
            }
            streams = rest;
        }
        self.streams.is_empty()
    }
}

const fn same_text(a: &str, b: &str) -> bool {
    let mut a = a.as_bytes();
    let mut b = b.as_bytes();
    while let ([x, rest_a @ ..], [y, rest_b @ ..]) = (a, b) {
        if *x != *y {
            return false;
        }
        a = rest_a;
        b = rest_b;
    }
    a.is_empty() && b.is_empty()
}
