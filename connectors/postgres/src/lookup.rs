//! A table or a view as a lookup table. The server spells each row as JSON.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flow_connector_api::server::await_server;
use flow_connector_api::{
    ConnectorContext, Decoder, Progress, Source, SourceBatch, SourceConnector, Stored, Url, lock,
};
use flow_core::error::Place;
use flow_core::schema::{Column, TimeScale, Type};
use flow_core::time::parse_duration;
use flow_core::{Result, bail};
use xxhash_rust::xxh3::xxh3_64;

use super::catalog::{Table, TableColumn};
use super::columns::SqlType;
use super::database::{self, Database};
use super::table_name::{GivenName, quoted};

/// The first read is made at the start. Later ones are made on a thread of their own, so that a slow
/// or absent server holds nothing up.
#[derive(Clone)]
pub struct LookupTable(Arc<Shared>);

struct Shared {
    query: Query,
    refresh: Option<Duration>,
    /// Rows that differ from those before, and that the engine has yet to take.
    fresh: Arc<Mutex<Option<File>>>,
    /// Set by the first read. Dropping it ends the thread.
    refreshing: Mutex<Option<Sender<()>>>,
}

#[derive(Clone)]
struct Query {
    place: String,
    database: Database,
    table: GivenName,
}

/// All the rows, one on each line.
struct Snapshot {
    file: File,
    /// The same for the same rows in any order.
    checksum: u64,
}

impl LookupTable {
    pub fn new(url: &Url) -> Result<Self> {
        url.expect_options(&[&["table", "refresh"][..], &database::OPTIONS].concat())?;
        let period = |text| parse_duration(text).filter(|period| !period.is_zero());
        let refresh = url
            .option("refresh")
            .map(|text| period(text).ok_or("`refresh` is a duration, such as 10s or 1m"));
        let table = GivenName::of(url)?;
        Ok(Self(Arc::new(Shared {
            query: Query {
                place: format!("{url}, table {table}"),
                database: Database::new(url)?,
                table,
            },
            refresh: refresh.transpose()?,
            fresh: Arc::default(),
            refreshing: Mutex::default(),
        })))
    }

    pub fn has_fresh_rows(&self) -> bool {
        lock(&self.0.fresh).is_some()
    }
}

/// An expression whose JSON our parser reads as the column's type.
fn expression(found: &TableColumn, column: &Column) -> String {
    let name = quoted(&found.name);
    match (&found.ty, column.ty.required()) {
        (SqlType::Bytea, Type::Utf8) => format!("convert_from({name}, 'UTF8')"),
        (SqlType::Bytea, _) => format!(
            "CASE WHEN {name} IS NOT NULL THEN \
             ARRAY(SELECT get_byte({name}, \"byte index\") FROM generate_series(0, length({name}) - 1) AS \"byte index\") END"
        ),
        (SqlType::Interval { .. }, ty) if ty.time_scale() == Some(TimeScale::Interval) => {
            duration(&name)
        }
        (SqlType::Timestamp { .. }, _) => format!("{name}::timestamptz"),
        // A cast to text gives some types otherwise than `psql` shows them, as `10.0.0.1/32`.
        (SqlType::Other, Type::String | Type::Utf8) => {
            format!("CASE WHEN {name}::text IS NOT NULL THEN format('%s', {name}) END")
        }
        (_, Type::String | Type::Utf8 | Type::Json) => format!("{name}::text"),
        _ => name,
    }
}

/// In ISO 8601; or text that is refused, for an interval with months. Before version 14 `extract`
/// gives floating point, so the seconds are taken apart.
fn duration(name: &str) -> String {
    let seconds = format!(
        "extract(epoch FROM date_trunc('minute', {name}))::numeric + extract(microseconds FROM {name})::numeric / 1000000"
    );
    format!(
        "CASE WHEN date_trunc('month', {name}) <> interval '0' THEN 'months have no fixed length' \
         ELSE CASE WHEN {name} < interval '0' THEN '-PT' ELSE 'PT' END || round(abs({seconds}), 6) || 'S' END"
    )
}

impl Query {
    fn read(&self, context: &ConnectorContext) -> Result<Snapshot> {
        let connection = self.database.connect(context)?;
        let Some(table) = Table::find(&connection, &self.table)? else {
            bail!("there is no such table; create it, or fix the name");
        };
        let mut values = Vec::new();
        let mut lacking = Vec::new();
        for column in &context.columns().columns {
            match table.column(&column.name) {
                Some(found) => values.push(format!(
                    "{} AS {}",
                    expression(found, column),
                    quoted(&column.name)
                )),
                None => lacking.push(&column.name),
            }
        }
        if !lacking.is_empty() {
            bail!(
                "it does not fit: it has no column {}; name a view that has",
                flow_core::wording::list(lacking)
            );
        }

        let select = format!(
            "SELECT row_to_json(r.*)::text FROM (SELECT {} FROM {}) r",
            values.join(", "),
            table.name
        );
        let mut file = BufWriter::new(tempfile::tempfile()?);
        let mut checksum = 0u64;
        connection.for_each_row(&select, |row| {
            // A `json` column keeps the line breaks between its tokens.
            let line = row.try_get::<_, &str>(0)?.replace('\n', " ");
            checksum = checksum.wrapping_add(xxh3_64(line.as_bytes()));
            Ok(writeln!(file, "{line}")?)
        })?;
        let mut file = file.into_inner()?;
        file.rewind()?;
        Ok(Snapshot { file, checksum })
    }

    fn refresh(
        &self,
        context: &ConnectorContext,
        (period, ticks): (Duration, &Receiver<()>),
        mut checksum: u64,
        fresh: &Mutex<Option<File>>,
    ) {
        while ticks.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
            match self.read(context) {
                Ok(snapshot) => {
                    context.report_recovery();
                    if std::mem::replace(&mut checksum, snapshot.checksum) != snapshot.checksum {
                        *lock(fresh) = Some(snapshot.file);
                    }
                }
                Err(error) => context.report_outage(&error.context("it keeps its old rows")),
            }
        }
    }
}

impl Shared {
    fn take_rows(&self, context: &ConnectorContext) -> Result<File> {
        if let Some(file) = lock(&self.fresh).take() {
            return Ok(file);
        }
        let Snapshot { file, checksum } = await_server(context, || self.query.read(context))?;
        if let Some(period) = self.refresh {
            let (alive, ticks) = channel();
            let query = self.query.clone();
            let context = context.clone();
            let fresh = Arc::clone(&self.fresh);
            let refresh = move || query.refresh(&context, (period, &ticks), checksum, &fresh);
            std::thread::Builder::new().name("flow-table".into()).spawn(refresh)?;
            *lock(&self.refreshing) = Some(alive);
        }
        Ok(file)
    }
}

pub struct Rows {
    place: String,
    lines: BufReader<File>,
    decoder: Decoder,
}

/// It gives the latest rows.
impl SourceConnector for LookupTable {
    type Source = Rows;

    fn open(self, context: &ConnectorContext, _: &Stored) -> Result<Rows> {
        let place = self.0.query.place.clone();
        let file = self.0.take_rows(context).at(|| &place)?;
        Ok(Rows { place, lines: BufReader::new(file), decoder: Decoder::json() })
    }
}

impl Source for Rows {
    fn partitions(&mut self) -> Result<Vec<String>> {
        Ok(vec![self.place.clone()])
    }

    fn read(&mut self, _: &str, _: Option<&[u8]>, batch: &mut SourceBatch) -> Result<Progress> {
        let mut line = Vec::new();
        while batch.room() > 0 {
            line.clear();
            if self.lines.read_until(b'\n', &mut line)? == 0 {
                return Ok(Progress::Finished);
            }
            batch.push_raw(&line, &self.decoder, [])?;
        }
        Ok(Progress::More)
    }
}
