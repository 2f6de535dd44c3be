//! The name of a file or folder.

use std::fmt::{self, Display};
use std::path::PathBuf;

use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Local(PathBuf),
    /// `key` has no slash at either end, and is empty for the bucket itself.
    S3 {
        bucket: String,
        key: String,
    },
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
        // Neither message repeats the URL, which may hold a secret.
        if !matches!(scheme.to_ascii_lowercase().as_str(), "s3" | "s3a") {
            return Err(Error::Usage(format!("`{scheme}://` is not supported; give a local path or an s3:// URL")));
        }
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        if bucket.is_empty() || !bucket.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_')) {
            return Err(Error::Usage(
                "an S3 URL is s3://BUCKET/KEY; keys and endpoints go in the AWS_* environment variables".into(),
            ));
        }
        Ok(Self::S3 { bucket: bucket.into(), key: String::new() }.join(key))
    }

    /// `name` may have several components, separated by `/`.
    pub fn join(&self, name: &str) -> Self {
        match self {
            Self::Local(path) => Self::Local(path.join(name)),
            Self::S3 { bucket, key } => {
                let components: Vec<_> = key.split('/').chain(name.split('/')).filter(|c| !c.is_empty()).collect();
                Self::S3 { bucket: bucket.clone(), key: components.join("/") }
            }
        }
    }

    /// The last component.
    pub fn file_name(&self) -> &str {
        match self {
            Self::Local(path) => path.file_name().and_then(|name| name.to_str()).unwrap_or(""),
            Self::S3 { key, .. } => key.rsplit('/').next().unwrap_or(""),
        }
    }

    /// The folder that holds this. A bucket and `/` are their own parents.
    pub fn parent(&self) -> Self {
        match self {
            Self::Local(path) => Self::Local(path.parent().unwrap_or(path).into()),
            Self::S3 { bucket, key } => {
                Self::S3 { bucket: bucket.clone(), key: key.rsplit_once('/').map_or("", |(parent, _)| parent).into() }
            }
        }
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::S3 { bucket, key } => write!(f, "s3://{bucket}/{key}"),
        }
    }
}
