//! The options that choose a table operator.

use syn::{Error, Ident, LitStr, Result};

use super::time_options::Call;
use crate::options::Options;

pub struct TableOperator {
    /// The option's name.
    pub word: Ident,
    pub kind: TableKind,
    /// The stream of its results, where their type has several.
    pub output: Option<LitStr>,
    pub same_as: Option<LitStr>,
}

pub enum TableKind {
    Map,
    Group,
    Join { on: Vec<LitStr> },
}

impl TableOperator {
    /// Takes a table operator and its settings out of `options`; `None` if they name none.
    pub fn take(options: &mut Options) -> Result<Option<Self>> {
        let mut found = options.choice(&["map", "group"])?.map(|word| {
            let kind = if word == "map" { TableKind::Map } else { TableKind::Group };
            (word, kind)
        });
        let join = options.peek("join").and_then(|value| syn::parse2::<Call>(value.clone()).ok());
        if let Some(call) = join.filter(|call| call.name == "tables" && found.is_none()) {
            let mut inner = call.options(&["on"])?;
            let on = inner.list("on", "[\"column\"]")?;
            inner.finish("tables(on = [\"column\"])")?;
            options.take("join");
            found = Some((call.name, TableKind::Join { on }));
        }
        let output = options.value::<LitStr>("output", "\"stream\"")?;
        let same_as = options.value::<LitStr>("same_as", "\"0123abcd\"")?;
        match (found, output.as_ref().or(same_as.as_ref())) {
            (Some((word, kind)), _) => Ok(Some(Self { word, kind, output, same_as })),
            (None, Some(stray)) => Err(Error::new(
                stray.span(),
                "this is for `map`, `group` and `join = tables`; take it out",
            )),
            (None, None) => Ok(None),
        }
    }
}
