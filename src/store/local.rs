//! The file system calls behind a local [`Location`].

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use rustix::fs::{Advice, CWD, RenameFlags};
use rustix::io::Errno;

use super::entry::{Entry, Identity};
use super::failure::unless_missing;
use super::if_present::IfPresent;
use super::location::{Location, or_current};
use crate::cancel::Cancel;

/// Writeback is started after this many bytes, so that the final sync, and a signal during it, have little to wait for.
const WRITEBACK_BYTES: u64 = 16 << 20;

/// Follows symbolic links. For a broken link it describes the link itself, because the name is taken all the same.
pub fn metadata(path: &Path) -> io::Result<Option<fs::Metadata>> {
    let leads_nowhere =
        |error: &io::Error| matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP));
    unless_missing(match fs::metadata(path) {
        Err(error) if leads_nowhere(&error) => fs::symlink_metadata(path),
        other => other,
    })
}

pub fn list(folder: &Path, cancel: &Cancel) -> io::Result<Vec<(String, Entry)>> {
    let mut files = Vec::new();
    walk(folder, "", cancel, &mut |name, child| {
        let path = child.path();
        files.extend(metadata(&path)?.map(|metadata| (name, Entry::local(Location::Local(path), &metadata))));
        Ok(())
    })?;
    Ok(files)
}

pub fn list_names(folder: &Path, cancel: &Cancel) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    walk(folder, "", cancel, &mut |name, _| {
        names.push(name);
        Ok(())
    })?;
    Ok(names)
}

/// Visits every file below `folder` with its name after `prefix`. Files may come and go meanwhile.
fn walk(
    folder: &Path,
    prefix: &str,
    cancel: &Cancel,
    visit: &mut dyn FnMut(String, &fs::DirEntry) -> io::Result<()>,
) -> io::Result<()> {
    for child in unless_missing(fs::read_dir(folder))?.into_iter().flatten() {
        cancel.check().map_err(io::Error::other)?;
        let child = child?;
        let name = format!("{prefix}{}", child.file_name().to_string_lossy());
        let is_folder = match unless_missing(child.file_type())? {
            Some(kind) if kind.is_symlink() => metadata(&child.path())?.is_some_and(|target| target.is_dir()),
            Some(kind) => kind.is_dir(),
            None => continue,
        };
        if is_folder { walk(&child.path(), &format!("{name}/"), cancel, visit)? } else { visit(name, &child)? }
    }
    Ok(())
}

/// Removes the file only if it has `identity`. No system call checks and removes atomically. So the file is first
/// moved to `aside`, where nobody can replace it, and is put back if it turns out to be a different file.
pub fn remove_if_same(path: &Path, identity: &Identity, aside: &Path) -> io::Result<()> {
    create_folder(parent(aside))?;
    if unless_missing(fs::rename(path, aside))?.is_none() {
        return Ok(());
    }
    if metadata(aside)?.is_some_and(|metadata| Identity::local(&metadata) != *identity) {
        rename_no_replace(aside, path)?;
    }
    unless_missing(fs::remove_file(aside))?;
    sync_folder(parent(path))
}

/// A file under a temporary name, which is removed unless it is published.
pub struct LocalTempFile {
    file: File,
    path: PathBuf,
    written: u64,
    written_back: u64,
}

impl LocalTempFile {
    pub fn create(path: PathBuf) -> io::Result<Self> {
        let file = File::create_new(&path).or_else(|_| {
            create_folder(parent(&path))?;
            File::create_new(&path)
        })?;
        Ok(Self { file, path, written: 0, written_back: 0 })
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.written += bytes.len() as u64;
        let dirty = self.written - self.written_back;
        if dirty >= WRITEBACK_BYTES {
            // On Linux this advice starts writing dirty pages and does not wait. The sync reports any failure.
            let _ = rustix::fs::fadvise(&self.file, self.written_back, NonZeroU64::new(dirty), Advice::DontNeed);
            self.written_back = self.written;
        }
        Ok(())
    }

    pub fn sync(&self) -> io::Result<Identity> {
        self.file.sync_all()?;
        Ok(Identity::local(&self.file.metadata()?))
    }

    /// Renames the file to `target`. Returns `None` if the target existed and was kept.
    pub fn publish(&self, target: &Path, if_present: IfPresent) -> io::Result<Option<Identity>> {
        let identity = Identity::local(&self.file.metadata()?);
        create_folder(parent(target))?;
        let published = match if_present {
            IfPresent::Replace => fs::rename(&self.path, target).map(|()| true),
            IfPresent::Keep => rename_no_replace(&self.path, target),
        };
        let cause = "its temporary file was removed, as when another run finds it outdated; run again";
        let published = unless_missing(published)?.ok_or_else(|| io::Error::new(ErrorKind::NotFound, cause))?;
        sync_folder(parent(target))?;
        Ok(published.then_some(identity))
    }
}

impl Drop for LocalTempFile {
    fn drop(&mut self) {
        // If this fails, a later run removes the file.
        let _ = fs::remove_file(&self.path);
    }
}

/// Renames `from` unless `to` exists, and returns whether it did.
///
/// `RENAME_NOREPLACE` does that atomically. NFS lacks the flag, but a hard link is atomic too. Some FUSE mounts have
/// neither, and get a check followed by a plain rename.
fn rename_no_replace(from: &Path, to: &Path) -> io::Result<bool> {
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

/// Like `create_dir_all`, but syncs each new folder so that it survives a power cut.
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
