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
    /// The name that a data folder may have its one stream's positions under.
    pub was: Option<&'static str>,
    /// Its columns; `None` for [`Row`](super::Row), which takes any.
    pub fields: Option<&'static [Field]>,
    /// The field that holds event time.
    pub event_time: Option<EventTime>,
    /// Whether a field is marked `#[window(..)]`. A window then gives it its event time.
    pub is_window_result: bool,
    /// The column of its `#[window(is_final)]`.
    pub final_column: Option<&'static str>,
}

/// One field of a [`RecordType`].
#[derive(Debug)]
pub struct Field {
    /// The column's name.
    pub name: &'static str,
    /// The inferred type.
    pub ty: fn() -> Type,
    /// See [`FlowType::KIND`](super::FlowType::KIND).
    pub kind: Option<&'static str>,
    /// Null reads as the field's default.
    pub has_default: bool,
    /// See [`Hints::from`].
    pub from: Option<&'static str>,
    /// Whether the path of its file fills it.
    pub is_file: bool,
    /// See [`Hints::notation`].
    pub notation: fn() -> Option<Notation>,
    /// See [`Hints::zone`]. The macro has checked it.
    pub zone: Option<&'static str>,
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
            hints: Hints {
                from: self.from.map(str::to_owned),
                is_file: self.is_file,
                notation: (self.notation)(),
                zone: self.zone.and_then(|name| name.parse().ok()),
            },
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
        self.fields.is_none() || self.field(name).is_some()
    }

    /// Whether its messages have, or may have, an event time of their own.
    pub const fn has_event_time(&self) -> bool {
        self.event_time.is_some() || self.is_window_result || self.fields.is_none()
    }

    /// Whether both have the column with one type, as far as the compiler can tell.
    pub const fn agrees_on(&self, other: &RecordType, name: &str) -> bool {
        match (self.field(name), other.field(name)) {
            (Some(Field { kind: Some(a), .. }), Some(Field { kind: Some(b), .. })) => {
                same_text(a, b)
            }
            _ => true,
        }
    }

    const fn field(&self, name: &str) -> Option<&'static Field> {
        let Some(mut fields) = self.fields else {
            return None;
        };
        while let [field, rest @ ..] = fields {
            if same_text(field.name, name) {
                return Some(field);
            }
            fields = rest;
        }
        None
    }

    /// Whether the type may travel on the stream: it claims that one, or none.
    pub const fn allows_stream(&self, name: &str) -> bool {
        self.streams.is_empty() || is_among(name, self.streams)
    }
}

/// `names.contains(&name)`, for a check that the compiler makes.
pub const fn is_among(name: &str, mut names: &[&str]) -> bool {
    while let [first, rest @ ..] = names {
        if same_text(first, name) {
            return true;
        }
        names = rest;
    }
    false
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
