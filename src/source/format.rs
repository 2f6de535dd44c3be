//! Which format a file has, and what it is instead when it has none.

use crate::error::{Error, Result};
use crate::store::Object;

/// Enough of a file's start to tell what it is.
const HEAD_BYTES: u64 = 256;

pub(super) const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Parquet,
}

const SUFFIXES: &[(&str, Format)] =
    &[(".parquet", Format::Parquet), (".parq", Format::Parquet), (".pq", Format::Parquet)];

/// A file's name without its format and compression suffixes, or `None` if it is not a format that we read.
pub fn output_stem(file_name: &str) -> Option<&str> {
    by_name(file_name).map(|(stem, _)| stem)
}

/// Whether a name that has an [`output_stem`] is as often a note beside the data, such as `dataset_info.json`.
pub fn may_be_metadata(file_name: &str) -> bool {
    strip_suffix(file_name, ".json").is_some()
}

fn by_name(name: &str) -> Option<(&str, Format)> {
    SUFFIXES.iter().find_map(|&(suffix, format)| Some((strip_suffix(name, suffix)?, format)))
}

fn strip_suffix<'a>(name: &'a str, suffix: &str) -> Option<&'a str> {
    let (stem, end) = name.split_at_checked(name.len().checked_sub(suffix.len())?)?;
    (!stem.is_empty() && end.eq_ignore_ascii_case(suffix)).then_some(stem)
}

impl Format {
    pub fn of(name: &str, object: &Object) -> Result<Self> {
        let head = object.read(0..HEAD_BYTES.min(object.len()))?;
        if head.starts_with(b"PAR1") {
            return Ok(Self::Parquet);
        }
        Err(Error::input(name, impostor(&head).unwrap_or("it is not Parquet: it does not start with `PAR1`")))
    }
}

/// What a file is, if it is one of the things that a failed download or copy leaves in place of data.
fn impostor(head: &[u8]) -> Option<&'static str> {
    let text = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head).trim_ascii_start().to_ascii_lowercase();
    Some(match text.as_slice() {
        _ if head.is_empty() => "it is empty (0 bytes)",
        _ if text.starts_with(b"version https://git-lfs") => {
            "it is a Git LFS pointer, not the data; fetch the data with `git lfs pull`"
        }
        _ if text.starts_with(b"<?xml") => "it is an XML page, probably the error from a download; fetch it again",
        [b'<', ..] => "it is an HTML page, probably the error from a download; fetch it again",
        _ if head.starts_with(b"PARE") => "it is encrypted Parquet; decrypt it first",
        _ if head.starts_with(b"PK\x03\x04") => "it is a zip archive; unpack it first",
        _ if head.iter().all(|&byte| byte == 0) => "it starts with zeros, as an unfinished download does",
        _ => return None,
    })
}
