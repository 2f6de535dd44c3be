//! The file system calls behind a local [`Location`].

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use rustix::fs::{Advice, CWD, RenameFlags};

use super::{Entry, Identity, IfPresent, Location};

/// The disk gets each stretch of this size at once, so that little is left for the final sync or a signal to wait for.
const WRITEBACK_BYTES: u64 = 16 << 20;

/// `None` where the file is not there.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle) => Ok(None),
        other => other.map(Some),
    }
}

/// A broken link still takes up its name.
pub fn metadata(path: &Path) -> io::Result<Option<fs::Metadata>> {
    optional(fs::metadata(path).or_else(|_| fs::symlink_metadata(path)))
}

/// Adds every file below `folder`. Files may come and go meanwhile.
pub fn list(folder: &Path, prefix: &str, files: &mut Vec<(String, Entry)>) -> io::Result<()> {
    for child in optional(fs::read_dir(folder))?.into_iter().flatten() {
        let child = child?;
        let name = format!("{prefix}{}", child.file_name().to_string_lossy());
        let path = child.path();
        match metadata(&path)? {
            Some(metadata) if metadata.is_dir() => list(&path, &format!("{name}/"), files)?,
            Some(metadata) => files.push((name, Entry::local(Location::Local(path), &metadata))),
            None => {}
        }
    }
    Ok(())
}

/// Removes the file only if it has `identity`. No call does both at once, so the file is moved to `aside`, where nobody
/// can replace it, and put back if it proves to be another.
pub fn remove_if_same(path: &Path, identity: &Identity, aside: &Path) -> io::Result<()> {
    create_folder(parent(aside))?;
    if optional(fs::rename(path, aside))?.is_none() {
        return Ok(());
    }
    if metadata(aside)?.is_some_and(|metadata| Identity::local(&metadata) != *identity) {
        rename_new(aside, path)?;
    }
    optional(fs::remove_file(aside))?;
    sync_folder(parent(path))
}

/// A file under a temporary name, which is removed unless it is published.
pub struct Temporary {
    file: File,
    path: PathBuf,
    written: u64,
    handed_to_disk: u64,
}

impl Temporary {
    pub fn create(path: PathBuf) -> io::Result<Self> {
        let file = File::create_new(&path).or_else(|_| {
            create_folder(parent(&path))?;
            File::create_new(&path)
        })?;
        Ok(Self { file, path, written: 0, handed_to_disk: 0 })
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.written += bytes.len() as u64;
        let waiting = self.written - self.handed_to_disk;
        if waiting >= WRITEBACK_BYTES {
            // On Linux this advice starts writing dirty pages and does not wait. The sync reports any failure.
            let _ = rustix::fs::fadvise(&self.file, self.handed_to_disk, NonZeroU64::new(waiting), Advice::DontNeed);
            self.handed_to_disk = self.written;
        }
        Ok(())
    }

    pub fn sync(&self) -> io::Result<Identity> {
        self.file.sync_all()?;
        Ok(Identity::local(&self.file.metadata()?))
    }

    /// `None` if the target was kept.
    pub fn publish(&self, target: &Path, if_present: IfPresent) -> io::Result<Option<Identity>> {
        let identity = Identity::local(&self.file.metadata()?);
        create_folder(parent(target))?;
        let published = match if_present {
            IfPresent::Replace => fs::rename(&self.path, target).map(|()| true),
            IfPresent::Keep => rename_new(&self.path, target),
        };
        let published = optional(published)?.ok_or_else(|| io::Error::other("its temporary file was removed"))?;
        sync_folder(parent(target))?;
        Ok(published.then_some(identity))
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        // If this fails, a later run clears it.
        let _ = fs::remove_file(&self.path);
    }
}

/// Renames unless `to` exists, by the strongest means that the file system has: NFS lacks the flag but has links, and
/// some FUSE mounts have neither.
fn rename_new(from: &Path, to: &Path) -> io::Result<bool> {
    let is_final = |error: &io::Error| matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound);
    let flagged = rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE).map_err(io::Error::from);
    let linked = flagged.or_else(|error| if is_final(&error) { Err(error) } else { fs::hard_link(from, to) });
    match linked {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(error) if is_final(&error) => Err(error),
        Err(_) if metadata(to)?.is_some() => Ok(false),
        Err(_) => fs::rename(from, to).map(|()| true),
    }
}

/// Like `create_dir_all`, but each new folder survives a power cut.
fn create_folder(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    if parent(folder) != folder {
        create_folder(parent(folder))?;
    }
    match fs::create_dir(folder) {
        Err(error) if !folder.is_dir() => Err(error),
        _ => sync_folder(parent(folder)),
    }
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        // Some network file systems cannot sync a folder, and a parent of the output need not be readable.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::PermissionDenied) => Ok(()),
        other => other,
    }
}

fn parent(path: &Path) -> &Path {
    or_current(path.parent().unwrap_or(path))
}

pub fn or_current(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }
}
