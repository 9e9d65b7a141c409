//! The object storage that a path or a URL names.

use std::path::Path;
use std::sync::Arc;

use flow_connector_api::objects::{FolderObjects, Objects};
use flow_connector_api::{Override, Url};
use flow_core::error::Place;
use flow_core::{Result, bail};
use flow_files::ObjectInput;

/// The objects below a folder of a URL's bucket.
#[cfg_attr(not(feature = "s3"), expect(unused_variables))]
pub fn bucket(url: &Url, folder: &str) -> Result<Arc<dyn Objects>> {
    url.expect_no_credentials("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")?;
    #[cfg(feature = "s3")]
    return Ok(Arc::new(flow_s3::Bucket::new(&url.hosts, folder)?));
    #[cfg(not(feature = "s3"))]
    bail!("this needs the feature `s3` of flow-runtime");
}

pub fn object_input(url: &Url, resync: Override) -> Result<ObjectInput> {
    url.expect_options(&[])?;
    ObjectInput::new(bucket(url, "")?, &url.path, resync)
}

/// A folder, or one in a bucket, for what only the pipeline's owner is to read.
pub fn private_objects(place: &Path) -> Result<Arc<dyn Objects>> {
    match Url::parse(place)? {
        None => Ok(Arc::new(FolderObjects { root: place.to_owned(), is_private: true })),
        Some(url) if url.scheme == "s3" => {
            url.expect_options(&[]).and_then(|()| bucket(&url, &url.path)).at(|| &url)
        }
        Some(url) => bail!("{url}: name a folder, or s3://BUCKET/PATH"),
    }
}

/// Those of `delta://PATH` or `delta+s3://BUCKET/PATH`.
#[cfg(feature = "delta")]
pub fn delta_table(url: &Url) -> Result<Arc<dyn Objects>> {
    if url.scheme == "delta+s3" {
        return bucket(url, &url.path);
    }
    url.expect_no_credentials("a local path with `@` in its first name begins with `./`")?;
    let root = format!("{}/{}", url.hosts, url.path);
    Ok(Arc::new(FolderObjects { root: root.trim_end_matches('/').into(), is_private: false }))
}
