//! Expands a file, folder or glob, as a user typed it, into a list of files.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use glob::Pattern;

use super::entry::Entry;
use super::failure::{io_error, unless_missing};
use super::hub::{self, HubPath};
use super::location::{Location, or_current};
use super::s3_key::S3Key;
use super::{s3, slash_path};
use crate::cancel::Cancel;
use crate::error::{BoxedError, Error, Result};

pub struct FindOptions<'a> {
    /// Decides by the last component of a file's name. It is not consulted for a path that names one file.
    pub wanted: &'a (dyn Fn(&str) -> bool + Sync),
    /// Folders that are never entered.
    pub except: &'a [Location],
    /// The commits that earlier runs resolved Hub revisions to, as [`FoundFiles::pins`] gave them.
    pub pins: &'a BTreeMap<String, String>,
    pub cancel: &'a Cancel,
}

/// Names are relative to `root`, with `/` between components, and each list is sorted by them.
#[derive(Debug)]
pub struct FoundFiles {
    /// The folder, the file's folder, or the glob's fixed prefix.
    pub root: Location,
    pub files: Vec<(String, Entry)>,
    /// Names that are wanted but cannot be opened as a file, such as a broken link. Each has an [`Error::Input`].
    pub unreadable: Vec<(String, Error)>,
    /// Files that are neither hidden nor wanted.
    pub ignored: Vec<String>,
    /// Hidden or unselected names that the search came across, in any order. A folder that was not entered is one name.
    pub skipped: Vec<String>,
    /// For a path on the Hub, its revision and the commit that was listed.
    pub pins: BTreeMap<String, String>,
}

/// Folders are searched to any depth, also those that a glob matches. `base` is what a relative path starts from, and
/// is never a pattern. A path that does not exist finds nothing.
pub fn find(base: &Path, as_written: &str, options: &FindOptions) -> Result<FoundFiles> {
    let mut found = match Location::parse(as_written)? {
        Location::Local(_) => find_local(base, as_written, options)?,
        Location::S3(key) => find_in_bucket(&key.with_cancel(options.cancel), options)?,
        Location::Hub(path) => find_on_hub(&path.with_cancel(options.cancel), options)?,
    };
    found.files.sort_by(|a, b| a.0.cmp(&b.0));
    found.unreadable.sort_by(|a, b| a.0.cmp(&b.0));
    found.ignored.sort();
    Ok(found)
}

impl FoundFiles {
    fn empty(root: Location) -> Self {
        Self {
            root,
            files: Vec::new(),
            unreadable: Vec::new(),
            ignored: Vec::new(),
            skipped: Vec::new(),
            pins: BTreeMap::new(),
        }
    }

    fn single(file: Entry) -> Self {
        let root = file.location.parent();
        Self { files: vec![(file.location.file_name().into(), file)], ..Self::empty(root) }
    }
}

impl FindOptions<'_> {
    pub fn wants(&self, name: &str) -> bool {
        (self.wanted)(slash_path::split(name).1)
    }
}

fn find_local(base: &Path, as_written: &str, options: &FindOptions) -> Result<FoundFiles> {
    let (root, glob) = split_local(base, as_written)?;
    let location = Location::Local(root.clone());
    let mut found = FoundFiles::empty(location.clone());
    match unless_missing(fs::metadata(or_current(&root))).map_err(|error| Error::io("list", &location, error))? {
        Some(metadata) if metadata.is_dir() => {
            let except = options.except.iter().filter_map(|folder| match folder {
                Location::Local(path) => fs::metadata(or_current(path)).ok().map(|m| (m.dev(), m.ino())),
                Location::S3(_) | Location::Hub(_) => None,
            });
            let not_to_enter = except.collect();
            FolderWalk { options, glob: &glob, not_to_enter, found: &mut found }.folder(&root, "", &metadata)?;
        }
        Some(_) if glob.0.is_empty() => found = FoundFiles::single(Entry::of(&location)?),
        _ => {}
    }
    Ok(found)
}

fn find_in_bucket(key: &S3Key, options: &FindOptions) -> Result<FoundFiles> {
    // A policy that grants `PREFIX/*` refuses a request for `PREFIX` itself. So a refusal counts only if the path turns
    // out to be no folder either.
    let failed = |error| io_error("look up", &Location::S3(key.clone()), error);
    let refusal = match if key.path.is_empty() { Ok(None) } else { s3::head(key) } {
        // An empty object may be just a folder marker, so it counts as a file only if its name is wanted.
        Ok(Some(file)) if file.size > 0 || options.wants(&key.path) => return Ok(FoundFiles::single(file)),
        Ok(_) => None,
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Some(error),
        Err(error) => return Err(failed(error)),
    };
    let (folder, glob) = split_remote(&key.path)?;
    let root = Location::S3(key.with_path(folder));
    let listing = root.list(options.cancel)?;
    if let Some(error) = refusal.filter(|_| listing.is_empty() && glob.0.is_empty()) {
        return Err(failed(error));
    }
    Ok(select(root, listing, &glob, options))
}

fn find_on_hub(written: &HubPath, options: &FindOptions) -> Result<FoundFiles> {
    let (folder, glob) = split_remote(&written.path)?;
    let failed = |error: io::Error| match error.kind() {
        ErrorKind::InvalidInput | ErrorKind::PermissionDenied => {
            Error::usage(format!("cannot list {written}")).caused_by(error)
        }
        _ => io_error("list", &Location::Hub(written.clone()), error),
    };
    let (path, pin) = hub::pin(written, options.pins).map_err(failed)?;
    // A name such as `data[1].jsonl` is taken literally if it exists.
    let named = if path.path.contains(['*', '?']) { None } else { hub::head(&path).map_err(failed)? };
    let found = match named {
        Some(file) => FoundFiles::single(file),
        None => {
            let root = path.with_path(folder);
            let listing = hub::list(&root).map_err(failed)?;
            select(Location::Hub(root), listing, &glob, options)
        }
    };
    Ok(FoundFiles { pins: BTreeMap::from([pin]), ..found })
}

/// Splits a path in a bucket or a repository into its fixed prefix and its glob.
fn split_remote(path: &str) -> Result<(String, Glob)> {
    let components: Vec<_> = path.split('/').collect();
    let (fixed, patterns) = components.split_at(components.iter().take_while(|c| !is_pattern(c)).count());
    Ok((fixed.join("/"), Glob::new(patterns.iter().copied())?))
}

/// Applies a glob to `listing`, which has all the files below `root`.
fn select(root: Location, listing: Vec<(String, Entry)>, glob: &Glob, options: &FindOptions) -> FoundFiles {
    let mut found = FoundFiles::empty(root);
    for (name, file) in listing {
        if !glob.selects(&name, false) || options.except.iter().any(|folder| file.location.is_within(folder)) {
            found.skipped.push(name);
            continue;
        }
        if !options.wants(&name) {
            found.ignored.push(name);
        } else if matches!(&file.location, Location::S3(key) if !s3::can_request(key)) {
            let cause = "its key has an empty component, `.`, `..` or a control character; rename it";
            found.unreadable.push((name, Error::input(&file.location, cause)));
        } else {
            found.files.push((name, file));
        }
    }
    found
}

/// Whether `text` has any of the special characters of a glob.
pub fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// Splits a path into its fixed prefix and its glob. A name such as `data[1]` is taken literally if it exists.
fn split_local(base: &Path, as_written: &str) -> Result<(PathBuf, Glob)> {
    let mut root = if as_written.starts_with('/') { PathBuf::from("/") } else { base.to_owned() };
    let mut components = as_written.split('/').filter(|component| !component.is_empty()).peekable();
    while let Some(fixed) = components.next_if(|next| !is_pattern(next) || root.join(next).exists()) {
        root.push(fixed);
    }
    Ok((root, Glob::new(components)?))
}

/// The components of a glob after its fixed prefix. With none, it selects everything that is not hidden.
struct Glob(Vec<Pattern>);

impl Glob {
    fn new<'a>(components: impl Iterator<Item = &'a str>) -> Result<Self> {
        let compile = |text| {
            Pattern::new(text).map_err(|error| Error::usage(format!("`{text}` is not a valid glob: {}", error.msg)))
        };
        components.map(compile).collect::<Result<_>>().map(Self)
    }

    /// Whether `name` is selected or, if it is a folder, may hold a file that is.
    fn selects(&self, name: &str, is_folder: bool) -> bool {
        let components: Vec<_> = name.split('/').collect();
        !components.iter().any(|component| self.hides(component)) && matches(&self.0, &components, is_folder)
    }

    /// Spark's rule: a leading `.` or `_` hides a name, except a partition such as `_day=1`. A glob component that
    /// starts with the same character selects such names all the same.
    fn hides(&self, component: &str) -> bool {
        let asked_for = |pattern: &Pattern| pattern.as_str().starts_with(['.', '_']) && pattern.matches(component);
        let is_hidden = component.starts_with('.') || (component.starts_with('_') && !component.contains('='));
        is_hidden && !self.0.iter().any(asked_for)
    }
}

fn matches(patterns: &[Pattern], components: &[&str], more_may_follow: bool) -> bool {
    let Some((pattern, later)) = patterns.split_first() else { return true };
    let Some((component, deeper)) = components.split_first() else { return more_may_follow };
    if pattern.as_str() == "**" {
        matches(later, components, more_may_follow) || matches(patterns, deeper, more_may_follow)
    } else {
        pattern.matches(component) && matches(later, deeper, more_may_follow)
    }
}

/// A walk through local folders that follows symbolic links.
struct FolderWalk<'a> {
    options: &'a FindOptions<'a>,
    glob: &'a Glob,
    /// The device and inode of the excepted folders, and of those being listed, to which a link could lead back.
    not_to_enter: Vec<(u64, u64)>,
    found: &'a mut FoundFiles,
}

impl FolderWalk<'_> {
    fn folder(&mut self, path: &Path, prefix: &str, metadata: &fs::Metadata) -> Result<()> {
        let id = (metadata.dev(), metadata.ino());
        if self.not_to_enter.contains(&id) {
            return Ok(());
        }
        self.not_to_enter.push(id);
        let failed = |error| Error::io("list", or_current(path).display(), error);
        for child in fs::read_dir(or_current(path)).map_err(failed)? {
            self.options.cancel.check()?;
            let last = child.map_err(failed)?.file_name();
            self.child(path.join(&last), format!("{prefix}{}", last.to_string_lossy()))?;
        }
        self.not_to_enter.pop();
        Ok(())
    }

    fn child(&mut self, path: PathBuf, name: String) -> Result<()> {
        if !self.glob.selects(&name, true) {
            self.found.skipped.push(name);
            return Ok(());
        }
        let metadata = fs::metadata(&path);
        if let Some(metadata) = metadata.as_ref().ok().filter(|metadata| metadata.is_dir()) {
            return self.folder(&path, &format!("{name}/"), metadata);
        }
        if !self.glob.selects(&name, false) {
            self.found.skipped.push(name);
            return Ok(());
        }
        if !self.options.wants(&name) {
            self.found.ignored.push(name);
            return Ok(());
        }
        let cause: BoxedError = match metadata {
            _ if !path.ends_with(&name) => "its name is not UTF-8; rename it".into(),
            Ok(metadata) if metadata.is_file() => {
                self.found.files.push((name, Entry::local(Location::Local(path), &metadata)));
                return Ok(());
            }
            Ok(_) => "it is not a regular file".into(),
            Err(error) => error.into(),
        };
        self.found.unreadable.push((name, Error::input(path.display(), cause)));
        Ok(())
    }
}
