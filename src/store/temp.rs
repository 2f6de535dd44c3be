//! Atomic writes: a file is written under a temporary name, synced, and then published under its real one.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

use super::entry::{Entry, Identity};
use super::failure::io_error;
use super::if_present::IfPresent;
use super::local::{self, LocalTempFile};
use super::location::{HUB_IS_READ_ONLY, Location};
use super::s3::{self, MultipartUpload, UploadLimit};
use super::temp_name;
use crate::cancel::Cancel;
use crate::error::{Error, Result};

/// Where each live [`TempFile`] of this process is, by its name. A forced exit runs no destructor, and needs this list.
static LIVE_FILES: Mutex<BTreeMap<String, Location>> = Mutex::new(BTreeMap::new());

/// Read-locked while a temporary file is created, so that none can appear after this is set.
static IS_EXITING: RwLock<bool> = RwLock::new(false);

/// A folder for unfinished files, on the same file system or in the same bucket as their targets.
///
/// A [`TempFile`] has a name in this folder for as long as it can still be published. On a file system that is the file
/// itself. On S3 it is a small object that holds the id of the multipart upload.
#[derive(Clone, Debug)]
pub struct TempFolder {
    location: Location,
    cancel: Cancel,
}

impl TempFolder {
    pub fn new(location: Location, cancel: &Cancel) -> Self {
        Self { location, cancel: cancel.clone() }
    }

    /// Starts a file that will be published as `target`. `limit` matters only on S3.
    pub fn create(&self, target: &Location, limit: &UploadLimit) -> Result<TempFile> {
        let is_exiting = IS_EXITING.read();
        if *is_exiting {
            return Err(Error::Cancelled);
        }
        let name = temp_name::unique();
        let location = self.location.join(&name);
        let backend = match location.clone() {
            Location::Local(path) => LocalTempFile::create(path).map(TempBackend::Local),
            Location::S3(pointer) => MultipartUpload::begin(target, &pointer, limit).map(TempBackend::S3),
            Location::Hub(_) => Err(std::io::Error::other(HUB_IS_READ_ONLY)),
        };
        let backend = backend.map_err(|error| io_error("write", target, error))?;
        LIVE_FILES.lock().insert(name.clone(), location);
        Ok(TempFile { backend, target: target.clone(), name: LiveName(name) })
    }

    /// Writes a small file atomically. Returns false if the target existed and was kept.
    pub fn put(&self, target: &Location, bytes: Vec<u8>, if_present: IfPresent) -> Result<bool> {
        if let Location::S3(key) = target {
            return s3::put(key, bytes, if_present).map_err(|error| io_error("write", target, error));
        }
        let mut file = self.create(target, &UploadLimit::new(0))?;
        file.write(&bytes)?;
        file.seal()?;
        Ok(file.publish(if_present)?.is_some())
    }

    /// Removes a published file, unless another one has replaced it since it was listed.
    pub fn remove_if_unchanged(&self, file: &Entry) -> Result<()> {
        match (&file.location, self.location.join(&temp_name::unique())) {
            _ if !file.is_unchanged()? => Ok(()),
            (Location::Local(path), Location::Local(aside)) => local::remove_if_same(path, &file.identity, &aside)
                .map_err(|error| io_error("remove", &file.location, error)),
            _ => file.location.remove(),
        }
    }

    /// The names of the temporary files of all processes.
    pub fn names(&self) -> Result<Vec<String>> {
        self.location.list_names(&self.cancel)
    }

    /// Whether a process that may be alive has a file here.
    pub fn is_in_use(&self) -> Result<bool> {
        Ok(self.location.list(&self.cancel)?.iter().any(|(name, file)| !temp_name::is_abandoned(name, file.modified)))
    }

    /// Removes a temporary file of any process, which then cannot publish it.
    pub fn revoke(&self, name: &str) -> Result<()> {
        revoke(&self.location.join(name))
    }

    /// Revokes the files of processes that are known to be dead, and any file that is a day old.
    pub fn remove_abandoned(&self) -> Result<()> {
        for (name, file) in self.location.list(&self.cancel)? {
            if temp_name::is_abandoned(&name, file.modified) {
                self.cancel.check()?;
                self.revoke(&name)?;
                tracing::debug!(?name, "removed an abandoned temporary file");
            }
        }
        Ok(())
    }

    /// A local folder for unnamed scratch files. It exists once a [`TempFile`] has been created.
    pub fn scratch_folder(&self) -> PathBuf {
        match &self.location {
            Location::Local(path) => path.clone(),
            Location::S3(_) | Location::Hub(_) => std::env::temp_dir(),
        }
    }
}

fn revoke(location: &Location) -> Result<()> {
    if let Location::S3(pointer) = location {
        s3::abort_upload_named_in(pointer).map_err(|error| io_error("abort the upload noted in", location, error))?;
    }
    location.remove()
}

/// Removes this process's temporary files and aborts its uploads, whatever the threads that own them are doing, and
/// refuses to create more. Call it before an exit that does not wait for those threads.
///
/// It returns after `timeout` at the latest. Whatever it could not remove is left to a later run.
pub fn remove_temp_files_before_exit(timeout: Duration) {
    // Nothing is ever sent. The receiver wakes up when the last thread drops its sender.
    let (running, all_done) = mpsc::channel::<()>();
    let remove_all = move || {
        *IS_EXITING.write() = true;
        for location in LIVE_FILES.lock().values() {
            let (location, running) = (location.with_cancel(&Cancel::default()), running.clone());
            _ = thread::Builder::new().spawn(move || drop((revoke(&location), running)));
        }
    };
    _ = thread::Builder::new().spawn(remove_all);
    _ = all_done.recv_timeout(timeout);
}

enum TempBackend {
    Local(LocalTempFile),
    S3(MultipartUpload),
}

/// A name that is in [`LIVE_FILES`] until it is dropped.
struct LiveName(String);

impl Drop for LiveName {
    fn drop(&mut self) {
        LIVE_FILES.lock().remove(&self.0);
    }
}

/// A file that readers cannot see yet. Write it, seal it, then publish it. Dropping it earlier leaves nothing behind.
pub struct TempFile {
    backend: TempBackend,
    target: Location,
    /// Declared after `backend`, so that the file is gone before its name leaves [`LIVE_FILES`].
    name: LiveName,
}

impl TempFile {
    /// Its name among [`TempFolder::names`].
    pub fn name(&self) -> &str {
        &self.name.0
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = match &mut self.backend {
            TempBackend::Local(file) => file.write(bytes),
            TempBackend::S3(upload) => upload.write(bytes),
        };
        written.map_err(|error| io_error("write", &self.target, error))
    }

    /// Ends the writing and makes the contents durable. Returns the identity that the published file will have, which
    /// S3 does not tell in advance.
    pub fn seal(&mut self) -> Result<Option<Identity>> {
        let sealed = match &mut self.backend {
            TempBackend::Local(file) => file.sync().map(Some),
            TempBackend::S3(upload) => upload.send_rest().map(|()| None),
        };
        sealed.map_err(|error| io_error("write", &self.target, error))
    }

    /// Makes the file visible under its target name, and returns its identity.
    ///
    /// Returns `None` if the target existed and was kept, and may then be called again. S3 always replaces the target.
    pub fn publish(&mut self, if_present: IfPresent) -> Result<Option<Identity>> {
        let published = match (&mut self.backend, &self.target) {
            (TempBackend::Local(file), Location::Local(target)) => file.publish(target, if_present),
            (TempBackend::S3(upload), _) => upload.complete().map(Some),
            _ => return Err(Error::internal(format!("the temporary file of {} is on another store", self.target))),
        };
        published.map_err(|error| io_error("write", &self.target, error))
    }
}
