//! The calls, each of which blocks.

use std::fmt;
use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use flow_connector_api::objects::{Listed, Objects};
use flow_core::error::Place;
use flow_core::{Error, ErrorKind, Result, bail};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{
    ClientConfigKey, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, RetryConfig,
};
use tokio::runtime::Runtime;

use crate::errors::explained;
use crate::signing::OpenSsl;

/// A download is of so many ranges at once, each of this size.
const RANGES: usize = 4;
const RANGE_BYTES: u64 = 8 << 20;

/// It is never dropped, as that could be in a program's own async code.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("flow-s3")
        .enable_all()
        .build()
});

pub struct Bucket {
    store: AmazonS3,
    name: String,
    /// What all keys begin with: nothing, or a folder and `/`.
    root: String,
    has_worked: AtomicBool,
}

impl Bucket {
    /// AWS's usual variables say where it is, and who we are. Nothing is contacted yet.
    pub fn new(name: &str, folder: &str) -> Result<Self> {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        {
            bail!(
                "write it like s3://BUCKET/PATH; a server other than AWS goes in AWS_ENDPOINT_URL"
            );
        }
        let is_plain =
            |variable| std::env::var(variable).is_ok_and(|url| url.starts_with("http://"));
        let mut builder = AmazonS3Builder::from_env()
            .with_bucket_name(name)
            .with_crypto_provider(Arc::new(OpenSsl));
        if ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT"].into_iter().any(is_plain) {
            builder = builder.with_allow_http(true);
        }
        if std::env::var_os("AWS_TIMEOUT").is_none() {
            builder =
                builder.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "60s");
        }
        // Whoever calls waits out the rest, and shows that it does.
        let retry = RetryConfig {
            max_retries: 1,
            retry_timeout: Duration::from_secs(5),
            ..RetryConfig::default()
        };
        let store = builder
            .with_retry(retry)
            .build()
            .map_err(|error| Error::new(ErrorKind::Permanent, error))?;
        let root = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        Ok(Self { store, name: name.to_owned(), root, has_worked: AtomicBool::new(false) })
    }

    fn path(&self, key: &str) -> Result<Path> {
        Path::parse(format!("{}{key}", self.root))
            .map_err(|error| Error::new(ErrorKind::Permanent, error))
    }

    fn listed(&self, object: ObjectMeta) -> Listed {
        let key = object.location.as_ref();
        Listed {
            key: key.strip_prefix(&self.root).unwrap_or(key).to_owned(),
            size: object.size,
            version: object.e_tag.map_or_else(
                || object.last_modified.to_string(),
                |tag| tag.trim_matches('"').to_owned(),
            ),
            modified: object.last_modified.timestamp().max(0).unsigned_abs(),
        }
    }

    fn call<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        let runtime = RUNTIME
            .as_ref()
            .map_err(|error| Error::new(ErrorKind::Permanent, error.to_string()))?;
        let outcome = runtime.block_on(request);
        let has_worked = self.has_worked.fetch_or(outcome.is_ok(), Ordering::Relaxed);
        outcome.map_err(|error| explained(&error, has_worked))
    }

    /// `None` if the object, or that version of it, is not there.
    fn call_on_object<T>(
        &self,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<Option<T>> {
        use object_store::Error::{NotFound, Precondition};
        self.call(async {
            match request.await {
                Err(error @ (NotFound { .. } | Precondition { .. }))
                    if !error.to_string().contains("NoSuchBucket") =>
                {
                    Ok(None)
                }
                outcome => outcome.map(Some),
            }
        })
    }
}

impl Objects for Bucket {
    fn list(&self, folder: &str, after: &str) -> Result<Vec<Listed>> {
        let folder = self.path(folder)?;
        let listing = match after {
            "" => self.store.list(Some(&folder)),
            _ => self.store.list_with_offset(Some(&folder), &self.path(after)?),
        };
        let mut found: Vec<_> =
            self.call(listing.map_ok(|object| self.listed(object)).try_collect())?;
        found.retain(|object| *object.key > *after);
        found.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(found)
    }

    fn find(&self, key: &str) -> Result<Option<Listed>> {
        Ok(self
            .call_on_object(self.store.head(&self.path(key)?))?
            .map(|object| self.listed(object)))
    }

    fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let path = self.path(key)?;
        self.call_on_object(async { Ok(self.store.get(&path).await?.bytes().await?.into()) })
    }

    fn download(&self, object: &Listed) -> Result<Option<File>> {
        let path = self.path(&object.key)?;
        let range_from = async |start: u64| {
            let range = start..object.size.min(start + RANGE_BYTES);
            let options = GetOptions::new()
                .with_range(Some(range))
                .with_if_match(Some(format!("\"{}\"", object.version)));
            self.store.get_opts(&path, options).await?.bytes().await
        };
        let mut ranges = stream::iter((0..object.size).step_by(RANGE_BYTES as usize))
            .map(range_from)
            .buffered(RANGES);
        let no_room = || format!("cannot write to {}", std::env::temp_dir().display());
        let mut file = tempfile::tempfile().at(no_room)?;
        loop {
            match self.call_on_object(ranges.try_next())? {
                Some(Some(bytes)) => file.write_all(&bytes).at(no_room)?,
                Some(None) => return Ok(Some(file)),
                None => return Ok(None),
            }
        }
    }

    fn put(&self, key: &str, bytes: &[u8]) -> Result {
        self.call(self.store.put(&self.path(key)?, bytes.to_vec().into())).map(drop)
    }

    fn put_if_absent(&self, key: &str, bytes: &[u8]) -> Result<bool> {
        let path = self.path(key)?;
        self.call(async {
            match self.store.put_opts(&path, bytes.to_vec().into(), PutMode::Create.into()).await {
                Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                outcome => outcome.map(|_| true),
            }
        })
    }

    fn copy(&self, from: &str, to: &str) -> Result {
        let copied = self.call_on_object(self.store.copy(&self.path(from)?, &self.path(to)?))?;
        copied.ok_or_else(|| {
            Error::new(ErrorKind::Permanent, format!("`{}{from}` is gone; put it back", self.root))
        })
    }

    fn delete(&self, keys: &[String]) -> Result {
        let paths = keys.iter().map(|key| self.path(key)).collect::<Result<Vec<_>>>()?;
        let mut deletions = self.store.delete_stream(stream::iter(paths).map(Ok).boxed());
        while self.call_on_object(deletions.try_next())? != Some(None) {}
        Ok(())
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("s3://{}/{}", self.name, self.root).trim_end_matches('/'))
    }
}
