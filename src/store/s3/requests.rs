//! Listing, reading and deleting objects, and writing small ones.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::ops::Range;

use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload};

use super::client::{Backoff, Bucket, connect, retrying};
use super::listing;
use crate::store::entry::{Entry, Identity};
use crate::store::failure::unless_missing;
use crate::store::if_present::IfPresent;
use crate::store::location::Location;
use crate::store::remote::{fill_in_parallel, wait};
use crate::store::s3_key::S3Key;
use crate::store::slash_path::ancestors;

/// Streamed ranges are fetched one after another and are not held, so longer ones only save round trips.
const STREAMED_RANGE_BYTES: u64 = 32 << 20;

pub fn head(key: &S3Key) -> io::Result<Option<Entry>> {
    let (bucket, path) = connect(key)?;
    let object = unless_absent(&bucket, key, wait(&key.cancel, retrying(|| bucket.head(&path))))?;
    object.map(|object| entry(key.clone(), &object)).transpose()
}

pub fn list(folder: &S3Key) -> io::Result<Vec<(String, Entry)>> {
    let (bucket, _) = connect(folder)?;
    let prefix = if folder.path.is_empty() { String::new() } else { format!("{}/", folder.path) };
    let objects = wait(&folder.cancel, listing::all(&bucket, &prefix))?;
    // A folder may be marked by an object whose key ends in a slash, or by an empty one of the folder's own name.
    let folders: HashSet<&str> = objects.iter().flat_map(|(path, _)| ancestors(path)).collect();
    let is_marker = |path: &str, size| path.ends_with('/') || (size == 0 && folders.contains(path));
    let mut files = Vec::with_capacity(objects.len());
    for (path, object) in objects.iter().filter(|(path, object)| !is_marker(path, object.size)) {
        let key = folder.with_path(path);
        if let Some(name) = key.relative_to(folder).filter(|name| !name.is_empty()) {
            files.push((name.to_owned(), entry(key, object)?));
        }
    }
    Ok(files)
}

pub fn get(key: &S3Key) -> io::Result<Option<Vec<u8>>> {
    let (bucket, path) = connect(key)?;
    let request = retrying(|| async { bucket.get(&path).await?.bytes().await.map(Vec::from) });
    unless_absent(&bucket, key, wait(&key.cancel, request))
}

/// Turns "no such object" into `None`. S3 answers 403 for an absent object unless the caller may list the whole bucket,
/// so after a refusal a listing of just that key decides.
fn unless_absent<T>(bucket: &Bucket, key: &S3Key, answer: io::Result<T>) -> io::Result<Option<T>> {
    let is_refused = answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
    if is_refused && matches!(wait(&key.cancel, listing::has(bucket, &key.path)), Ok(false)) {
        return Ok(None);
    }
    unless_missing(answer)
}

/// Fills `into` by parallel range requests. Fails with `UnexpectedEof` if the object no longer has `identity`.
pub fn read_into(key: &S3Key, identity: &Identity, offset: u64, into: &mut [u8]) -> io::Result<()> {
    let (bucket, path) = connect(key)?;
    let fetch = |range, consume| stream_range(&bucket, &path, identity, range, consume);
    wait(&key.cancel, fill_in_parallel(offset, into, fetch))
}

/// Passes all `size` bytes to `consume` as they arrive. Fails as [`read_into`] does.
pub fn stream(key: &S3Key, identity: &Identity, size: u64, mut consume: impl FnMut(&[u8])) -> io::Result<()> {
    let (bucket, path) = connect(key)?;
    (0..size).step_by(STREAMED_RANGE_BYTES as usize).try_for_each(|start| {
        let range = start..size.min(start + STREAMED_RANGE_BYTES);
        wait(&key.cancel, stream_range(&bucket, &path, identity, range, &mut consume))
    })
}

/// Returns false if the object existed and was kept.
pub fn put(key: &S3Key, bytes: Vec<u8>, if_present: IfPresent) -> io::Result<bool> {
    let (bucket, path) = connect(key)?;
    let mode = if if_present == IfPresent::Keep { PutMode::Create } else { PutMode::Overwrite };
    let payload = PutPayload::from(bytes);
    match wait(&key.cancel, retrying(|| bucket.put_opts(&path, payload.clone(), mode.clone().into()))) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        other => other.map(|_| true),
    }
}

pub fn delete(key: &S3Key) -> io::Result<()> {
    let (bucket, path) = connect(key)?;
    unless_missing(wait(&key.cancel, retrying(|| bucket.delete(&path)))).map(drop)
}

/// Removes the quotes, because servers differ in which answers have them.
pub fn identity(e_tag: Option<&str>) -> io::Result<Identity> {
    let e_tag = e_tag.ok_or_else(|| io::Error::other("the server gave no ETag"))?;
    Ok(Identity(e_tag.trim_matches('"').into()))
}

/// Passes exactly the bytes of `range` to `consume`. After a broken connection it asks for those that are left.
async fn stream_range(
    bucket: &Bucket,
    path: &Path,
    identity: &Identity,
    mut range: Range<u64>,
    mut consume: impl FnMut(&[u8]),
) -> io::Result<()> {
    let mut backoff = Backoff::default();
    while !range.is_empty() {
        let options =
            GetOptions::new().with_range(Some(range.clone())).with_if_match(Some(format!("\"{}\"", identity.0)));
        let has_right_length = async {
            let mut body = bucket.get_opts(path, options).await?.into_stream();
            while let Some(bytes) = body.try_next().await? {
                if bytes.len() as u64 > range.end - range.start {
                    return Ok(false);
                }
                consume(&bytes);
                range.start += bytes.len() as u64;
            }
            Ok(range.is_empty())
        };
        match has_right_length.await {
            Ok(true) => {}
            Ok(false) => return Err(ErrorKind::UnexpectedEof.into()),
            Err(error) => backoff.pause_or_fail(error).await?,
        }
    }
    Ok(())
}

fn entry(key: S3Key, object: &ObjectMeta) -> io::Result<Entry> {
    let (identity, modified) = (identity(object.e_tag.as_deref())?, object.last_modified.into());
    Ok(Entry { location: Location::S3(key), size: object.size, identity, modified, inode: 0 })
}
