use flow_engine::store::{Catalog, StateLine, state_table};
use flow_formats::{Dialect, RowParser};

use super::running::SharedStore;
use crate::monitor::Lookup;

/// Of a collection. That is a megabyte or two.
const MOST_PAGES: u64 = 256;

/// One key's state, for the live page.
pub fn lookup(store: SharedStore) -> Lookup {
    Box::new(move |computation, state, json| {
        store.read(|snapshot| {
            let catalog: Catalog = snapshot.document(Catalog::NAME)?;
            let (key_schema, name, entry) = catalog.state(computation, state)?;
            let mut key = Vec::new();
            RowParser::new(key_schema).parse(&Dialect::JsonLines, json.as_bytes(), &mut key)?;

            let table = &state_table(computation, name);
            let Some(value) = snapshot.get(table, &key)? else {
                return Ok(None);
            };
            let line = StateLine {
                snapshot,
                table,
                most_pages: MOST_PAGES,
                key_schema,
                name,
                entry,
                key: &key,
                value: &value,
            };
            Ok(Some(serde_json::to_string_pretty(&line)?))
        })
    })
}
