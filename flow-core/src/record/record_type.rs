//! The constant description of a record.

use crate::schema::{Column, Hints, Notation, Schema, Type};
use crate::table::Table;

/// What the compiler knows of a [`Record`](super::Record).
#[derive(Clone, Copy, Debug)]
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
    /// Empty unless it is a table.
    pub primary_key: &'static [&'static str],
    /// What a message has besides those fields.
    pub form: Form,
}

/// How a message holds a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// It is the row.
    Row,
    /// It is a [`Change`](crate::table::Change) of the row.
    Change,
    /// It is an [`Edit`](crate::table::Edit) of the row.
    Edit,
    /// It is what the row's own stream carries, with these columns of a key after that.
    Keyed(&'static [Column]),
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
#[derive(Clone, Copy, Debug)]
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
                key_place: None,
                notation: (self.notation)(),
                zone: self.zone.and_then(|name| name.parse().ok()),
            },
            ..Column::new(self.name, if nullable { ty.nullable() } else { ty })
        }
    }
}

impl RecordType {
    /// A type with no name, no streams and no fields.
    pub const PLAIN: Self = Self {
        name: "",
        location: "",
        streams: &[],
        was: None,
        fields: None,
        event_time: None,
        is_window_result: false,
        final_column: None,
        primary_key: &[],
        form: Form::Row,
    };

    /// How many fields a message has.
    pub const fn width(&self) -> usize {
        match (self.fields, self.form) {
            (Some(fields), Form::Change) => 2 * fields.len() + 1,
            (Some(fields), _) => fields.len(),
            (None, _) => 0,
        }
    }

    /// Whether it has a primary key.
    pub const fn is_table(&self) -> bool {
        !self.primary_key.is_empty()
    }

    /// Whether its primary key has these columns, in any order.
    pub const fn has_primary_key(&self, columns: &[&str]) -> bool {
        let mut rest = columns;
        while let [first, later @ ..] = rest {
            if !is_among(first, self.primary_key) {
                return false;
            }
            rest = later;
        }
        columns.len() == self.primary_key.len()
    }

    /// Whether it is a `Change`.
    pub const fn is_change(&self) -> bool {
        matches!(self.form, Form::Change)
    }

    fn own_fields(&self) -> Option<Schema> {
        Some(self.fields?.iter().map(Field::column).collect())
    }

    /// The columns as the fields' own types have them.
    pub fn field_schema(&self) -> Option<Schema> {
        match self.form {
            Form::Row => self.own_fields(),
            Form::Change => Some(Table::changes_of(&self.own_fields()?)),
            Form::Edit | Form::Keyed(_) => self.schema(),
        }
    }

    /// The schema that the type infers for a stream.
    pub fn schema(&self) -> Option<Schema> {
        let row = self.row_schema()?;
        let mut schema = match Table::of_rows(&row) {
            Some(table) if self.form == Form::Edit => table.edits(),
            Some(_) => Table::changes_of(&row),
            None => row,
        };
        if let Form::Keyed(key) = self.form {
            schema.columns.extend_from_slice(key);
        }
        Some(schema)
    }

    /// `None` unless it has a primary key.
    pub fn table(&self) -> Option<Table> {
        Table::of_rows(&self.row_schema()?)
    }

    /// The columns that a row has in a stream.
    pub fn row_schema(&self) -> Option<Schema> {
        let mut schema = self.own_fields()?;
        for column in &mut schema.columns {
            let mut places = (0..).zip(self.primary_key);
            column.hints.key_place =
                places.find(|(_, name)| **name == column.name).map(|(place, _)| place);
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

    /// Whether its column and one of another's have one type, as far as the compiler can tell.
    pub const fn agrees_on(&self, name: &str, other: &RecordType, other_name: &str) -> bool {
        match (self.field(name), other.field(other_name)) {
            (Some(Field { kind: Some(a), .. }), Some(Field { kind: Some(b), .. })) => {
                same_text(a, b)
            }
            _ => true,
        }
    }

    /// Whether it has these columns, and they can hold the primary key of `table`.
    pub const fn refers_to(&self, mut columns: &[&str], table: &RecordType) -> bool {
        let mut key = table.primary_key;
        while let ([own, own_rest @ ..], [theirs, their_rest @ ..]) = (columns, key) {
            if !self.has_column(own) || !self.agrees_on(own, table, theirs) {
                return false;
            }
            columns = own_rest;
            key = their_rest;
        }
        columns.is_empty() && key.is_empty()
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
