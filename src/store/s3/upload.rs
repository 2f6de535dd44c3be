//! Multipart uploads. Readers see nothing of one until it is completed.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use object_store::PutPayload;
use object_store::multipart::{MultipartStore, PartId};
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;

use super::client::{connect, retrying};
use super::requests::{self, identity};
use crate::cancel::Cancel;
use crate::store::entry::Identity;
use crate::store::failure::unless_missing;
use crate::store::if_present::IfPresent;
use crate::store::location::Location;
use crate::store::remote::{runtime, wait};
use crate::store::s3_key::S3Key;

/// Cloudflare R2 needs all upload parts but the last to have one size, so they keep this one for 62.5 GiB. S3 allows
/// only 10,000, so the rest double in steps up to its limit for one, which makes room for 2.5 TiB.
pub const FIRST_UPLOAD_PART_BYTES: usize = 8 << 20;
const EQUAL_UPLOAD_PARTS: usize = 8000;
const UPLOAD_PARTS_PER_LATER_SIZE: usize = 200;
const MAX_UPLOAD_PART_BYTES: usize = 5 << 30;

const POINTER_VERSION: u32 = 1;

/// Limits the bytes of the upload parts that are in flight, over all the uploads that share it or a clone of it.
///
/// Each upload also holds the upload part that it is filling. If that is larger than the whole limit, the upload waits
/// until it is sent before it fills another. So any limit works, 0 included.
#[derive(Clone, Debug)]
pub struct UploadLimit {
    mebibytes: usize,
    free_mebibytes: Arc<Semaphore>,
}

impl UploadLimit {
    pub fn new(bytes: usize) -> Self {
        let mebibytes = bytes >> 20;
        Self { mebibytes, free_mebibytes: Arc::new(Semaphore::new(mebibytes)) }
    }

    /// Waits until `bytes` are free. Returns `None` if they exceed the whole limit.
    fn reserve(&self, bytes: usize, cancel: &Cancel) -> io::Result<Option<OwnedSemaphorePermit>> {
        let mebibytes = bytes.div_ceil(1 << 20);
        if mebibytes > self.mebibytes {
            return Ok(None);
        }
        let permit = self.free_mebibytes.clone().acquire_many_owned(mebibytes as u32);
        wait(cancel, async { permit.await.map(Some).map_err(io::Error::other) })
    }
}

/// A small object that lets another process abort an upload. Unfinished uploads are billed, but no listing of objects
/// shows them.
#[derive(Serialize, Deserialize)]
struct UploadPointer {
    version: u32,
    key: String,
    upload_id: String,
}

/// An upload that is aborted if it is dropped before [`Self::complete`].
pub struct MultipartUpload {
    target: S3Key,
    /// Where its [`UploadPointer`] is stored.
    pointer: S3Key,
    id: String,
    limit: UploadLimit,
    /// The upload part that is being filled.
    buffer: Vec<u8>,
    in_flight: VecDeque<JoinHandle<io::Result<PartId>>>,
    uploaded: Vec<PartId>,
    is_complete: bool,
}

impl MultipartUpload {
    pub fn begin(target: &Location, pointer: &S3Key, limit: &UploadLimit) -> io::Result<Self> {
        let Location::S3(target) = target.clone() else { return Err(io::Error::other("it is not in the bucket")) };
        target.cancel.check().map_err(io::Error::other)?;
        // Interrupting either request could leave an upload or a pointer that we do not know of, and so cannot remove.
        let pointer = pointer.uninterruptible();
        let (bucket, path) = connect(&target)?;
        let id = wait(&pointer.cancel, retrying(|| bucket.create_multipart(&path)))?;
        let contents = UploadPointer { version: POINTER_VERSION, key: target.path.clone(), upload_id: id.clone() };
        let upload = Self {
            target,
            pointer,
            id,
            limit: limit.clone(),
            buffer: Vec::new(),
            in_flight: VecDeque::new(),
            uploaded: Vec::new(),
            is_complete: false,
        };
        requests::put(&upload.pointer, serde_json::to_vec(&contents)?, IfPresent::Replace)?;
        Ok(upload)
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let full = upload_part_bytes(self.started());
            let (now, later) = bytes.split_at(bytes.len().min(full - self.buffer.len()));
            self.buffer.reserve_exact(full - self.buffer.len());
            self.buffer.extend_from_slice(now);
            if self.buffer.len() == full {
                let permit = self.limit.reserve(full, &self.target.cancel)?;
                self.send(permit)?;
            }
            bytes = later;
        }
        Ok(())
    }

    /// Sends the last upload part, and waits for all of them.
    pub fn send_rest(&mut self) -> io::Result<()> {
        // An upload needs at least one upload part, even an empty one.
        if !self.buffer.is_empty() || self.started() == 0 {
            self.send(None)?;
        }
        self.wait_for_oldest(self.in_flight.len())
    }

    pub fn complete(&mut self) -> io::Result<Identity> {
        let (bucket, path) = connect(&self.target)?;
        let request = retrying(|| bucket.complete_multipart(&path, &self.id, self.uploaded.clone()));
        let completed = wait(&self.target.cancel, request)?;
        self.is_complete = true;
        identity(completed.e_tag.as_deref())
    }

    /// The number of upload parts that are uploaded or in flight.
    fn started(&self) -> usize {
        self.uploaded.len() + self.in_flight.len()
    }

    /// Sends the buffer. With no `permit` to cover its memory it still counts as the buffer, so this waits for it.
    fn send(&mut self, permit: Option<OwnedSemaphorePermit>) -> io::Result<()> {
        // Collecting the finished requests first reports a failure early.
        self.wait_for_oldest(self.in_flight.iter().take_while(|request| request.is_finished()).count())?;
        let (bucket, path) = connect(&self.target)?;
        let (id, index) = (self.id.clone(), self.started());
        let payload = PutPayload::from(std::mem::take(&mut self.buffer));
        let is_covered = permit.is_some();
        self.in_flight.push_back(runtime()?.spawn(async move {
            let uploaded = retrying(|| bucket.put_part(&path, &id, index, payload.clone())).await;
            drop((payload, permit));
            uploaded
        }));
        if is_covered { Ok(()) } else { self.wait_for_oldest(self.in_flight.len()) }
    }

    fn wait_for_oldest(&mut self, count: usize) -> io::Result<()> {
        for _ in 0..count {
            // The request stays in the queue during the wait, so that `drop` aborts it after a cancellation.
            let request = &mut self.in_flight[0];
            let outcome = wait(&self.target.cancel, async { Ok(request.await) })?;
            self.in_flight.pop_front();
            self.uploaded.push(outcome??);
        }
        Ok(())
    }
}

impl Drop for MultipartUpload {
    fn drop(&mut self) {
        self.in_flight.iter().for_each(JoinHandle::abort);
        // If either request fails, the pointer stays, and a later run tries again.
        if self.is_complete || abort(&self.target.uninterruptible(), &self.id).is_ok() {
            let _ = requests::delete(&self.pointer);
        }
    }
}

fn upload_part_bytes(index: usize) -> usize {
    let doublings = (index + 1).saturating_sub(EQUAL_UPLOAD_PARTS).div_ceil(UPLOAD_PARTS_PER_LATER_SIZE);
    FIRST_UPLOAD_PART_BYTES.saturating_mul(2usize.saturating_pow(doublings as u32)).min(MAX_UPLOAD_PART_BYTES)
}

/// Aborts the upload that the [`UploadPointer`] at `pointer` names, if there is one.
pub fn abort_upload_named_in(pointer: &S3Key) -> io::Result<()> {
    let Some(text) = requests::get(pointer)? else { return Ok(()) };
    match serde_json::from_slice(&text)? {
        UploadPointer { version: POINTER_VERSION, key, upload_id } => abort(&pointer.with_path(key), &upload_id),
        _ => Err(io::Error::other("a newer rocpipe wrote it")),
    }
}

fn abort(target: &S3Key, id: &String) -> io::Result<()> {
    let (bucket, path) = connect(target)?;
    unless_missing(wait(&target.cancel, retrying(|| bucket.abort_multipart(&path, id)))).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn upload_parts_are_equal_for_62_gibibytes_and_then_grow_within_the_limits_of_s3() {
        let sizes: Vec<usize> = (0..10_000).map(upload_part_bytes).collect();
        assert_eq!(sizes.iter().take_while(|&&size| size == sizes[0]).sum::<usize>() >> 30, 62);
        assert!(sizes.iter().all(|size| (5 << 20..=5 << 30).contains(size)));
        assert!(sizes.iter().sum::<usize>() > 2560 << 30);
    }
}
