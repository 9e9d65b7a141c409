//! Telling logs of changes from copies of a table, by the first row of each file.

use std::ops::ControlFlow;
use std::path::Path;

use flow_connector_api::{
    ConnectorContext, PartitionKind, Peeked, Progress, RunFacts, Source, SourceBatch,
    SourceConnector, Stored, drain,
};
use flow_core::Result;
use flow_core::schema::Schema;
use flow_formats::{BinaryFormat, FileFormat, is_envelope};

use super::content::files_of;
use super::copies::{Copies, PARTITION};
use crate::source::find::Input;
use crate::source::{FileInput, columns_of};

/// The files that `--input` names for a table.
pub struct TableInput(pub FileInput);

pub struct TableSource {
    /// Present while no file has a row to tell by.
    undecided: Option<(FileInput, ConnectorContext)>,
    source: Box<dyn Source>,
}

/// What a source has until then.
struct Nothing;

impl Source for Nothing {
    fn partitions(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn read(&mut self, _: &str, _: Option<&[u8]>, _: &mut SourceBatch) -> Result<Progress> {
        Ok(Progress::Waiting)
    }
}

/// What is wrong with the file is reported when its rows are read.
fn has_envelopes(avro: &Path, columns: &Schema) -> bool {
    let own = columns_of(avro).unwrap_or_default();
    own.envelope_row().is_some() && columns.column("after").is_none()
}

/// Whether all files have plain rows; `None` if none has any.
fn are_copies(input: &FileInput, context: &ConnectorContext) -> Result<Option<bool>> {
    let mut verdict = None;
    for found in files_of(&input.inputs()?)?.into_iter().filter(|found| found.stat.length > 0) {
        if found.binary == Some(BinaryFormat::Avro) && has_envelopes(&found.path, context.columns())
        {
            return Ok(Some(false));
        }
        if found.is_binary()
            || !matches!(FileFormat::of(&found.path), FileFormat::JsonLines | FileFormat::Json)
        {
            verdict = Some(true);
            continue;
        }
        let run = RunFacts { is_catching_up: context.is_following(), ..RunFacts::default() };
        drain(
            FileInput::of(&found.path).into(),
            (&run, context.name()),
            context.columns(),
            |row| {
                verdict = Some(!is_envelope(&row.original(), context.columns()));
                Ok(ControlFlow::Break(()))
            },
        )?;
        if verdict == Some(false) {
            break;
        }
    }
    Ok(verdict)
}

fn open(
    input: FileInput,
    as_copies: bool,
    context: &ConnectorContext,
    stored: &Stored,
) -> Result<Box<dyn Source>> {
    Ok(match as_copies {
        true => Box::new(Copies::open(input.inputs()?, context, stored)?),
        false => Box::new(input.open(context, stored)?),
    })
}

impl SourceConnector for TableInput {
    type Source = TableSource;

    fn open(self, context: &ConnectorContext, stored: &Stored) -> Result<TableSource> {
        let Self(input) = self;
        let has_read_logs = stored.positions().any(|(name, _)| name != PARTITION);
        let verdict = match input.may_be_copies() && !has_read_logs {
            true => are_copies(&input, context)?.or(stored.position(PARTITION).map(|_| true)),
            false => Some(false),
        };
        if verdict.is_none() && context.is_following() {
            let missing = input.inputs()?.into_iter().find(|input| !input.root.exists());
            context.show_missing(missing.map(|Input { given, .. }| given.display().to_string()));
            return Ok(TableSource {
                undecided: Some((input, context.clone())),
                source: Box::new(Nothing),
            });
        }
        Ok(TableSource {
            undecided: None,
            source: open(input, verdict == Some(true), context, stored)?,
        })
    }
}

impl Source for TableSource {
    fn partitions(&mut self) -> Result<Vec<String>> {
        if let Some((input, context)) = &self.undecided
            && let Some(as_copies) = are_copies(input, context)?
            && let Some((input, context)) = self.undecided.take()
        {
            context.show_missing(None);
            self.source = open(input, as_copies, &context, &Stored::default())?;
        }
        self.source.partitions()
    }

    fn forgotten(&mut self) -> Vec<String> {
        self.source.forgotten()
    }

    fn is_bounded(&self) -> bool {
        self.source.is_bounded()
    }

    fn replays(&self, partition: &str) -> bool {
        self.source.replays(partition)
    }

    fn transaction_group(&self) -> Option<String> {
        self.source.transaction_group()
    }

    fn read(
        &mut self,
        partition: &str,
        position: Option<&[u8]>,
        rows: &mut SourceBatch,
    ) -> Result<Progress> {
        self.source.read(partition, position, rows)
    }

    fn backlog(&self) -> Option<u64> {
        self.source.backlog()
    }

    fn backlog_of(&self, partition: &str) -> Option<u64> {
        self.source.backlog_of(partition)
    }

    fn kind_of(&self, partition: &str) -> PartitionKind {
        self.source.kind_of(partition)
    }

    fn peek(&mut self, partition: &str, rows: &mut SourceBatch) -> Peeked {
        self.source.peek(partition, rows)
    }
}
