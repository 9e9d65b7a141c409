//! One connection, used from a connector's own thread. No wait on it outlasts a stop for long.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use flow_connector_api::ConnectorContext;
use flow_core::{Error, ErrorKind, Result};
use futures_util::{SinkExt, TryStreamExt};
use postgres_openssl::MakeTlsConnector;
use tokio::runtime::{Builder, Runtime};
use tokio::time::{sleep, timeout};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Config, Row};

use super::errors::classify;

/// For all of it: a server may accept a connection, and say nothing.
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// How long a statement may take once the run is to stop.
const PATIENCE_AT_STOP: Duration = Duration::from_secs(5);
const LOOK_FOR_STOP: Duration = Duration::from_millis(100);
const COPY_PART_BYTES: usize = 64 << 10;

pub type Values<'v> = &'v [&'v (dyn ToSql + Sync)];

/// Dropping it rolls back any transaction that is open.
pub struct Connection {
    client: Client,
    runtime: Runtime,
    context: ConnectorContext,
}

/// `work`, unless the run has been stopping for `patience`.
async fn unless_stopped<T>(
    context: &ConnectorContext,
    patience: Duration,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let stopped = async {
        while !context.is_asked_to_stop() {
            sleep(LOOK_FOR_STOP).await;
        }
        sleep(patience).await;
    };
    tokio::select! {
        outcome = work => outcome,
        () = stopped => Err(Error::new(ErrorKind::Network, "the server has not answered")),
    }
}

impl Connection {
    pub fn open(
        config: &Config,
        tls: MakeTlsConnector,
        context: &ConnectorContext,
    ) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let connect = async {
            let silent =
                |_| Error::new(ErrorKind::Network, format!("no answer in {CONNECT_TIME:?}"));
            timeout(CONNECT_TIME, config.connect(tls)).await.map_err(silent)?.map_err(classify)
        };
        let (client, traffic) =
            runtime.block_on(unless_stopped(context, PATIENCE_AT_STOP, connect))?;
        // Its failure is also that of the next statement.
        runtime.spawn(traffic);
        Ok(Self { client, runtime, context: context.clone() })
    }

    fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        // With no data folder, no later run could deliver the rows.
        let patience = if self.context.is_durable() { PATIENCE_AT_STOP } else { Duration::MAX };
        self.runtime.block_on(unless_stopped(&self.context, patience, work))
    }

    /// Statements that take no values and give no rows.
    pub fn run(&self, statements: &str) -> Result {
        self.wait(async { self.client.batch_execute(statements).await.map_err(classify) })
    }

    pub fn query(&self, statement: &str, values: Values<'_>) -> Result<Vec<Row>> {
        self.wait(async { self.client.query(statement, values).await.map_err(classify) })
    }

    /// For more rows than memory holds.
    pub fn for_each_row(&self, statement: &str, mut take: impl FnMut(Row) -> Result) -> Result {
        self.wait(async {
            let rows = self.client.query_raw(statement, std::iter::empty::<i32>()).await;
            let mut rows = pin!(rows.map_err(classify)?);
            while let Some(row) = rows.try_next().await.map_err(classify)? {
                take(row)?;
            }
            Ok(())
        })
    }

    pub fn copy_in(&self, statement: &str, text: &[u8]) -> Result {
        let copy = async {
            let mut sink = pin!(self.client.copy_in(statement).await?);
            for part in text.chunks(COPY_PART_BYTES) {
                sink.send(Bytes::copy_from_slice(part)).await?;
            }
            sink.finish().await
        };
        self.wait(async { copy.await.map(drop).map_err(classify) })
    }
}
