//! Parquet has no type for a length of time. Writers store an integer, and its unit in the footer.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flow_core::schema::TimeUnit;

use super::file::ParquetFile;
use crate::BinaryFile;

/// Our note: the paths of the columns that count microseconds, as a JSON list.
pub(super) const MICROSECONDS: &str = "flow.microseconds";
/// Arrow's note: its own schema, as a FlatBuffers message in Base64.
const ARROW_SCHEMA: &str = "ARROW:schema";

// Numbers from Arrow's `Message.fbs` and `Schema.fbs`.
const CONTINUATION: [u8; 4] = [0xff; 4];
const MESSAGE_HEADER: usize = 2;
const SCHEMA_FIELDS: usize = 1;
const FIELD_TYPE_TAG: usize = 2;
const FIELD_TYPE: usize = 3;
const FIELD_CHILDREN: usize = 5;
const DURATION_TAG: u8 = 18;
const DURATION_UNIT: usize = 0;
const UNITS: [TimeUnit; 4] =
    [TimeUnit::Seconds, TimeUnit::Millis, TimeUnit::Micros, TimeUnit::Nanos];

/// For each leaf column, its unit if it is a length of time.
pub(super) fn units(file: &ParquetFile) -> Vec<Option<TimeUnit>> {
    let leaves = file.footer.file_metadata().schema_descr().columns();
    // A note that cannot be read leaves plain integers, which no interval takes without a unit.
    let of_arrow = file.note(ARROW_SCHEMA).and_then(arrow_units);
    let of_arrow = of_arrow.filter(|units| units.len() == leaves.len()).unwrap_or_default();
    let ours = file.note(MICROSECONDS).and_then(|paths| serde_json::from_str(paths).ok());
    let ours: Vec<String> = ours.unwrap_or_default();

    let units = leaves.iter().enumerate().map(|(index, leaf)| {
        let own = || ours.contains(&leaf.path().string()).then_some(TimeUnit::Micros);
        of_arrow.get(index).copied().flatten().or_else(own)
    });
    units.collect()
}

fn arrow_units(note: &str) -> Option<Vec<Option<TimeUnit>>> {
    let bytes = STANDARD.decode(note).ok()?;
    let message = bytes.strip_prefix(&CONTINUATION)?.get(size_of::<u32>()..)?;
    let schema = Place { message, at: 0 }.follow()?.field(MESSAGE_HEADER)?.follow()?;

    let mut units = Vec::new();
    let mut waiting = schema.tables_last_first(SCHEMA_FIELDS)?;
    let mut seen = 0;
    while let Some(field) = waiting.pop() {
        let children = field.tables_last_first(FIELD_CHILDREN)?;
        if children.is_empty() {
            units.push(duration_unit(field));
        }
        // Damage may make fields share their children.
        seen += children.len();
        if seen > message.len() {
            return None;
        }
        waiting.extend(children);
    }
    Some(units)
}

fn duration_unit(field: Place<'_>) -> Option<TimeUnit> {
    if field.field(FIELD_TYPE_TAG)?.bytes()? != [DURATION_TAG] {
        return None;
    }
    match field.field(FIELD_TYPE)?.follow()?.field(DURATION_UNIT) {
        Some(unit) => UNITS.get(usize::from(u16::from_le_bytes(unit.bytes()?))).copied(),
        None => Some(TimeUnit::Millis),
    }
}

/// An offset in a FlatBuffers message.
#[derive(Clone, Copy)]
struct Place<'m> {
    message: &'m [u8],
    at: usize,
}

impl Place<'_> {
    fn bytes<const N: usize>(self) -> Option<[u8; N]> {
        self.message.get(self.at..)?.first_chunk().copied()
    }

    fn moved(self, by: i64) -> Option<Self> {
        Some(Self { at: self.at.checked_add_signed(by.try_into().ok()?)?, ..self })
    }

    fn follow(self) -> Option<Self> {
        self.moved(u32::from_le_bytes(self.bytes()?).into())
    }

    /// A field of the table here; `None` if it has its default.
    fn field(self, index: usize) -> Option<Self> {
        let offsets = self.moved(-i64::from(i32::from_le_bytes(self.bytes()?)))?;
        let slot = 4 + 2 * index as i64;
        if slot >= u16::from_le_bytes(offsets.bytes()?).into() {
            return None;
        }
        let offset = u16::from_le_bytes(offsets.moved(slot)?.bytes()?);
        self.moved(offset.into()).filter(|_| offset > 0)
    }

    fn tables_last_first(self, index: usize) -> Option<Vec<Self>> {
        let Some(field) = self.field(index) else { return Some(Vec::new()) };
        let vector = field.follow()?;
        let count = i64::from(u32::from_le_bytes(vector.bytes()?));
        (1..=count).rev().map(|number| vector.moved(4 * number)?.follow()).collect()
    }
}
