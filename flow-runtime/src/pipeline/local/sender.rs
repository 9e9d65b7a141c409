use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use flow_connector_api::TimeCheck;
use flow_core::record::{Binding, Record};
use flow_core::schema::Schema;
use flow_core::{Error, ErrorKind, Result};
use flow_engine::Node;

use super::inlet::Inlet;
use super::running::Running;
use super::values;

/// Sends messages `M` into a pipeline. [`Handle::sender`](crate::Handle::sender) gives it.
///
/// Messages that are sent at the same time share a commit, so clone it for each task.
pub struct Sender<M>(Arc<Inner>, PhantomData<fn(&M)>);

struct Inner {
    running: Arc<Running>,
    inlet: Arc<Inlet>,
    schema: Schema,
    binding: Binding,
    time: TimeCheck,
}

impl<M: Record> Sender<M> {
    pub(super) fn new(running: &Arc<Running>, node: &Node, inlet: &Arc<Inlet>) -> Result<Self> {
        let schema = values::source_schema(node)?.clone();
        let inner = Inner {
            running: Arc::clone(running),
            inlet: Arc::clone(inlet),
            binding: Binding::writer(M::TYPE, &schema)?,
            time: TimeCheck::new(&node.spec, &schema),
            schema,
        };
        Ok(Self(Arc::new(inner), PhantomData))
    }

    /// Returns once the message is committed, with all that it causes up to any timer or async
    /// handler. With a data folder, it then survives a crash.
    ///
    /// It waits while the pipeline is held back. A message that does not fit its stream is refused,
    /// and stops nothing. If the future is dropped, or the process dies before it returns, the
    /// message may or may not take effect.
    pub async fn send(&self, message: &M::At<'_>) -> Result {
        self.0.commit(vec![self.0.encode(message)?]).await
    }

    /// Deletes the row of a table that has the primary key of `row`, as [`send`](Self::send) upserts one.
    pub async fn delete(&self, row: &M::At<'_>) -> Result {
        let edit = values::encode_delete(&self.0.schema, row);
        self.0.commit(vec![edit.map_err(|error| Error::new(ErrorKind::Permanent, error))?]).await
    }

    /// Sends messages in order, and returns once the last is committed.
    ///
    /// If one does not fit its stream, none is sent. They may be committed in several parts.
    pub async fn send_all(&self, messages: &[M::At<'_>]) -> Result {
        let rows = messages.iter().map(|message| self.0.encode(message)).collect::<Result<_>>()?;
        self.0.commit(rows).await
    }
}

impl Inner {
    fn encode(&self, message: &impl Record) -> Result<Vec<u8>> {
        let encode = || {
            let mut row = Vec::new();
            self.binding.encode(message, None, &mut row)?;
            self.schema.check_row(&row)?;
            self.time.check(&row)?;
            Ok(row)
        };
        encode().map_err(|error: Error| Error::new(ErrorKind::Permanent, error))
    }

    async fn commit(&self, rows: Vec<Vec<u8>>) -> Result {
        let committed = async {
            let mut last = None;
            for row in rows {
                last = Some(self.inlet.push(row).await?);
            }
            match last {
                Some(last) => last.await.ok(),
                None => Some(()),
            }
        };
        if committed.await.is_some() {
            return Ok(());
        }
        let cause = self.running.ending.cause();
        Err(format!("the message is not known to be committed, as {cause}").into())
    }
}

impl<M> Clone for Sender<M> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0), PhantomData)
    }
}

impl<M> fmt::Debug for Sender<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sender<{}>", std::any::type_name::<M>())
    }
}
