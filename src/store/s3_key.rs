//! The name of an object in a bucket.

use std::sync::Arc;

use super::slash_path;
use crate::cancel::Cancel;

/// An object, or a prefix that stands for a folder.
#[derive(Clone, Debug)]
pub struct S3Key {
    pub bucket: Arc<str>,
    /// Has no slash at either end, and is empty for the bucket itself.
    pub path: String,
    /// Interrupts the requests for this key, and for every key derived from it.
    pub cancel: Cancel,
}

impl S3Key {
    pub fn of_bucket(bucket: &str) -> Self {
        Self { bucket: bucket.into(), path: String::new(), cancel: Cancel::default() }
    }

    /// Another key in the same bucket.
    pub fn with_path(&self, path: impl Into<String>) -> Self {
        Self { bucket: self.bucket.clone(), path: path.into(), cancel: self.cancel.clone() }
    }

    pub fn with_cancel(&self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self.clone() }
    }

    /// The same key for requests that must be made even after a cancellation, such as those that clean up.
    pub fn uninterruptible(&self) -> Self {
        self.with_cancel(&Cancel::default())
    }

    pub fn join(&self, name: &str) -> Self {
        self.with_path(slash_path::join(&self.path, name))
    }

    /// The path below `folder`, or `None` if this key is not in it.
    pub fn relative_to(&self, folder: &Self) -> Option<&str> {
        slash_path::below(&folder.path, &self.path).filter(|_| self.bucket == folder.bucket)
    }
}

impl PartialEq for S3Key {
    fn eq(&self, other: &Self) -> bool {
        self.bucket == other.bucket && self.path == other.path
    }
}

impl Eq for S3Key {}
