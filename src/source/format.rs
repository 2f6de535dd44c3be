//! Detects a file's format, and recognizes the common files that are mistaken for data.

use crate::error::{Error, Result};
use crate::store::Object;
use crate::store::is_lfs_pointer;

/// Enough of a file's start to tell what it is.
const HEAD_BYTES: u64 = 256;

pub(super) const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
pub(super) const PARQUET_MAGIC: &[u8] = b"PAR1";
pub(super) const ARROW_MAGIC: &[u8] = b"ARROW1";
/// The continuation marker that starts each Arrow IPC message, and therefore an IPC stream.
pub(super) const ARROW_MARKER: &[u8] = &[0xff; 4];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Parquet,
    Ipc,
    JsonLines,
}

const SUFFIXES: [(Format, &[&str]); 3] = [
    (Format::Parquet, &[".parquet", ".parq", ".pq"]),
    (Format::Ipc, &[".arrow", ".arrows", ".feather", ".ipc"]),
    (Format::JsonLines, &[".jsonl", ".ndjson", ".json"]),
];

/// The compression suffixes that may follow a JSON Lines suffix.
const COMPRESSIONS: [&str; 6] = [".gz", ".gzip", ".zst", ".zstd", ".xz", ".bz2"];

const CSV_REFUSAL: &str = "CSV and TSV are not read; convert to Parquet first, for example with \
     `duckdb -c \"COPY (FROM read_csv('in.csv', all_varchar = true)) TO 'out.parquet'\"`";
const WARC_REFUSAL: &str = "WARC, WET and WAT are not read; extract the records to JSON Lines or Parquet first, for \
     example with datatrove or warcio";

/// The formats that corpora come in and that we do not read, each with the way out.
const REFUSED_SUFFIXES: [(&str, &[&str]); 2] =
    [(CSV_REFUSAL, &[".csv", ".tsv"]), (WARC_REFUSAL, &[".warc", ".wet", ".wat"])];

/// A file's name without its format and compression suffixes, or `None` if it is not a format that we read.
pub fn output_stem(file_name: &str) -> Option<&str> {
    by_name(file_name).map(|(stem, _)| stem)
}

/// Whether a name that has an [`output_stem`] could as well be metadata beside the data, such as `dataset_info.json`.
pub fn may_be_metadata(file_name: &str) -> bool {
    strip_suffix(file_name, ".json").is_some()
}

/// If the name is that of a well-known format that we do not read, says so and gives the way out.
pub fn refusal_by_name(file_name: &str) -> Option<&'static str> {
    let name = without_compression(file_name).unwrap_or(file_name);
    let has_suffix = |suffixes: &[&str]| suffixes.iter().any(|suffix| strip_suffix(name, suffix).is_some());
    REFUSED_SUFFIXES.iter().find_map(|&(refusal, suffixes)| has_suffix(suffixes).then_some(refusal))
}

fn without_compression(name: &str) -> Option<&str> {
    COMPRESSIONS.iter().find_map(|suffix| strip_suffix(name, suffix))
}

fn by_name(name: &str) -> Option<(&str, Format)> {
    let uncompressed = without_compression(name);
    SUFFIXES.iter().find_map(|&(format, suffixes)| {
        let name = uncompressed.filter(|_| format == Format::JsonLines).unwrap_or(name);
        Some((suffixes.iter().find_map(|suffix| strip_suffix(name, suffix))?, format))
    })
}

fn strip_suffix<'a>(name: &'a str, suffix: &str) -> Option<&'a str> {
    let (stem, end) = name.split_at_checked(name.len().checked_sub(suffix.len())?)?;
    (!stem.is_empty() && end.eq_ignore_ascii_case(suffix)).then_some(stem)
}

impl Format {
    /// Binary formats are recognized by their first bytes. The name is used only to recognize JSON Lines, and for
    /// messages.
    pub fn of(name: &str, object: &Object) -> Result<Self> {
        let head = object.read(0..HEAD_BYTES.min(object.len()))?;
        let looks_like_json = matches!(text_of(&head), [b'{' | b'[', ..]);
        let cause = match by_name(name).map(|(_, format)| format) {
            _ if head.starts_with(PARQUET_MAGIC) => return Ok(Self::Parquet),
            _ if head.starts_with(ARROW_MAGIC) || head.starts_with(ARROW_MARKER) => return Ok(Self::Ipc),
            Some(Self::JsonLines) => return Ok(Self::JsonLines),
            None if !text_of(&head).starts_with(b"{")
                && let Some(refusal) = refusal_by_name(name) =>
            {
                return Err(Error::input(name, refusal));
            }
            None if looks_like_json || without_compression(name).is_some() => return Ok(Self::JsonLines),
            Some(_) if looks_like_json => "it is JSON, perhaps the error from a download, and not what its name says",
            Some(Self::Parquet) => "it is not Parquet: it does not start with `PAR1`",
            Some(Self::Ipc) => "it is neither an Arrow IPC file nor a stream",
            None => "it is not Parquet, Arrow IPC or JSON Lines",
        };
        Err(Error::input(name, describe_non_data(&head).unwrap_or(cause)))
    }
}

fn text_of(head: &[u8]) -> &[u8] {
    head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head).trim_ascii_start()
}

/// Describes a file that starts with `head`, if it is something that a failed download or copy leaves in place of data.
pub(super) fn describe_non_data(head: &[u8]) -> Option<&'static str> {
    let text = text_of(head).to_ascii_lowercase();
    Some(match text.as_slice() {
        _ if head.is_empty() => "it is empty (0 bytes)",
        _ if is_lfs_pointer(&text) => "it is a Git LFS pointer, not the data; fetch the data with `git lfs pull`",
        _ if text.starts_with(b"<?xml") => "it is an XML page, probably the error from a download; fetch it again",
        [b'<', ..] => "it is an HTML page, probably the error from a download; fetch it again",
        _ if head.starts_with(b"PARE") => "it is encrypted Parquet; decrypt it first",
        _ if head.starts_with(b"PK\x03\x04") => "it is a zip archive; unpack it first",
        _ if head.starts_with(b"BZh") || head.starts_with(b"\xfd7zXZ") => {
            "it is compressed with bzip2 or xz, which is read only around plain JSON; unpack it first"
        }
        _ if head.starts_with(b"WARC/") => WARC_REFUSAL,
        _ if head.iter().all(|&byte| byte == 0) => "it starts with zeros, as an unfinished download does",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_and_compression_suffixes_are_removed_in_any_case() {
        let known = ["a.b.parquet", "a.b.PARQUET", "a.b.jsonl", "a.b.json.gz", "a.b.JSONL.ZST", "a.b.arrow"];
        assert_eq!(known.map(output_stem), [Some("a.b"); 6]);
        assert_eq!(["a.jsonl.xz", "a.json.BZ2"].map(output_stem), [Some("a"); 2]);
        assert_eq!(output_stem("данные 1.ndjson"), Some("данные 1"));
        assert_eq!(["a.gz", "a.parquet.gz", "a.parquet.crc", ".parquet", "README", "é"].map(output_stem), [None; 6]);
    }
}
