//! Removing what a data folder has in its databases.

use std::collections::BTreeMap;
use std::path::Path;
use std::task::Waker;

use flow_connector_api::{ConnectorContext, Part, RunFacts, Url};
use flow_core::error::Place;
use flow_core::{Result, bail};

use super::position::Position;
use super::source::slot_name;
use crate::database::Database;

/// Says what it has removed. `given` are the URLs of inputs; with none, the stored `positions` have them.
pub fn drop_slot(
    folder_id: &str,
    mut given: Vec<Url>,
    positions: &[Vec<u8>],
) -> Result<Vec<String>> {
    if given.is_empty() {
        for position in positions.iter().filter_map(|position| Position::decode(position).ok()) {
            given.extend(Url::parse(Path::new(&position.url))?);
        }
    }
    if given.is_empty() {
        bail!(
            "the data folder has read no table of PostgreSQL; if a run was killed as it began, pass its --input"
        );
    }
    let context = ConnectorContext::new(
        &RunFacts::default(),
        Part::Table,
        "",
        &Default::default(),
        Waker::noop().clone(),
    );
    let databases = BTreeMap::from_iter(given.iter().map(|url| (url.to_string(), url)));
    databases
        .into_iter()
        .map(|(place, url)| drop_in(url, folder_id, &context).at(|| place))
        .collect()
}

fn drop_in(url: &Url, folder_id: &str, context: &ConnectorContext) -> Result<String> {
    let connection = Database::new(url)?.for_writing().connect(context)?;
    let own =
        connection.query("SELECT oid FROM pg_database WHERE datname = current_database()", &[])?;
    let slot = slot_name(folder_id, own.first().ok_or("the server has not answered")?.try_get(0)?);
    let drop = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1::text";
    let was_there = !connection.query(drop, &[&slot])?.is_empty();
    connection.run(&format!("DROP PUBLICATION IF EXISTS {slot}"))?;
    Ok(if was_there {
        format!("dropped the slot `{slot}` of {url}")
    } else {
        format!("{url} has no slot `{slot}`")
    })
}
