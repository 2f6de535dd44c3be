//! The name of a file or folder.

use std::fmt::{self, Display};
use std::fs;
use std::path::{Component, Path, PathBuf};

use super::hub::HubPath;
use super::s3_key::S3Key;
use super::slash_path;
use crate::cancel::Cancel;
use crate::error::{Error, Result};

pub(super) const HUB_IS_READ_ONLY: &str =
    "rocpipe only reads from the Hub; write to a folder or an s3:// URL, and send that with `hf upload`";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Local(PathBuf),
    S3(S3Key),
    Hub(HubPath),
}

impl Location {
    /// Whether `text` starts with a scheme, so that it is not relative to any folder.
    pub fn is_url(text: &str) -> bool {
        let is_scheme = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
        text.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme))
    }

    pub fn parse(text: &str) -> Result<Self> {
        let Some((scheme, rest)) = text.split_once("://").filter(|_| Self::is_url(text)) else {
            return Ok(Self::Local(text.into()));
        };
        if scheme.eq_ignore_ascii_case("hf") {
            return HubPath::parse(rest).map(Self::Hub).map_err(|error| Error::usage(error.to_string()));
        }
        // Neither message repeats the URL, which may hold a secret.
        if !matches!(scheme.to_ascii_lowercase().as_str(), "s3" | "s3a") {
            return Err(Error::usage(format!(
                "`{scheme}://` is not supported; give a local path, or an s3:// or hf:// URL"
            )));
        }
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        if bucket.is_empty() || !bucket.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_')) {
            return Err(Error::usage(
                "an S3 URL is s3://BUCKET/KEY; keys and endpoints go in the AWS_* environment variables",
            ));
        }
        Ok(Self::S3(S3Key::of_bucket(bucket).join(key)))
    }

    /// Like [`Self::parse`], but refuses a location that cannot be written.
    pub fn parse_output(text: &str) -> Result<Self> {
        match Self::parse(text)? {
            Self::Hub(_) => Err(Error::usage(HUB_IS_READ_ONLY)),
            writable => Ok(writable),
        }
    }

    /// `name` may have several components, separated by `/`.
    pub fn join(&self, name: &str) -> Self {
        match self {
            Self::Local(path) => Self::Local(path.join(name)),
            Self::S3(key) => Self::S3(key.join(name)),
            Self::Hub(path) => Self::Hub(path.join(name)),
        }
    }

    /// The same location, with every request for it or for anything below it interrupted by `cancel`.
    pub fn with_cancel(&self, cancel: &Cancel) -> Self {
        match self {
            Self::Local(_) => self.clone(),
            Self::S3(key) => Self::S3(key.with_cancel(cancel)),
            Self::Hub(path) => Self::Hub(path.with_cancel(cancel)),
        }
    }

    /// The last component.
    pub fn file_name(&self) -> &str {
        match self {
            Self::Local(path) => path.file_name().and_then(|name| name.to_str()).unwrap_or(""),
            Self::S3(S3Key { path, .. }) | Self::Hub(HubPath { path, .. }) => slash_path::split(path).1,
        }
    }

    /// The containing folder. A bucket, a repository and `/` are their own parents.
    pub fn parent(&self) -> Self {
        match self {
            Self::Local(path) => Self::Local(path.parent().unwrap_or(path).into()),
            Self::S3(key) => Self::S3(key.with_path(slash_path::split(&key.path).0)),
            Self::Hub(file) => Self::Hub(file.with_path(slash_path::split(&file.path).0)),
        }
    }

    /// The absolute form. `..` is resolved lexically, and symbolic links are not followed.
    pub fn absolute(&self) -> Result<Self> {
        let Self::Local(path) = self else { return Ok(self.clone()) };
        let absolute = std::path::absolute(or_current(path)).map_err(|error| Error::io("find", self, error))?;
        let mut normalized = PathBuf::new();
        for component in absolute.components() {
            match component {
                Component::ParentDir => _ = normalized.pop(),
                other => normalized.push(other),
            }
        }
        Ok(Self::Local(normalized))
    }

    /// Whether this is `folder` or lies below it, following symbolic links. False for a local path that does not exist.
    pub fn is_within(&self, folder: &Self) -> bool {
        let real = |path| fs::canonicalize(or_current(path)).ok();
        match (self, folder) {
            (Self::Local(path), Self::Local(folder)) => {
                real(path).zip(real(folder)).is_some_and(|(a, b)| a.starts_with(b))
            }
            (Self::S3(key), Self::S3(folder)) => key.relative_to(folder).is_some(),
            (Self::Hub(path), Self::Hub(folder)) => path.relative_to(folder).is_some(),
            _ => false,
        }
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::S3(S3Key { bucket, path, .. }) => write!(f, "s3://{bucket}/{path}"),
            Self::Hub(path) => path.fmt(f),
        }
    }
}

/// The file system does not take the empty path for the working folder, so this gives `.` for it.
pub(super) fn or_current(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }
}
