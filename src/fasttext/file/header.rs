//! The settings at the start of a model file, and what to say about files that are something else.

use super::reader::Reader;
use crate::store::is_lfs_pointer;

const MAGIC: i32 = 793_712_314;

/// These are far above real use. They bound the work for each byte of text.
const MAX_WIDTH: usize = 4096;
const MAX_NGRAM: usize = 64;

pub const MAX_COUNT: usize = i32::MAX as usize;

pub enum LossKind {
    Hierarchical,
    Softmax,
    OneVsAll,
}

pub struct Header {
    pub width: usize,
    pub loss: LossKind,
    pub buckets: usize,
    pub min_chars: usize,
    pub max_chars: usize,
    pub max_words: usize,
}

impl Header {
    pub fn read(reader: &mut Reader) -> Result<Self, String> {
        reader.expect::<i32>("the signature", MAGIC as usize)?;
        let version: i32 = reader.value()?;
        if !(11..=12).contains(&version) {
            return Err(format!("its format has version {version}; use a model of fastText 0.1 to 0.9, with 11 or 12"));
        }
        let width = reader.number::<i32>("`dim`", 1..=MAX_WIDTH)?;
        // `ws`, `epoch`, `minCount` and `neg` matter only in training.
        reader.items(4, size_of::<i32>())?;
        let max_words = reader.number::<i32>("`wordNgrams`", 0..=MAX_NGRAM)?.max(1);
        let loss = match reader.number::<i32>("`loss`", 1..=4)? {
            1 => LossKind::Hierarchical,
            3 => LossKind::Softmax,
            // 2 is negative sampling.
            _ => LossKind::OneVsAll,
        };
        // 1 is cbow, and 2 is skipgram.
        if reader.number::<i32>("`model`", 1..=3)? != 3 {
            return Err("it holds word vectors, and has no labels; use a model from `fasttext supervised`".to_owned());
        }
        let buckets = reader.number::<i32>("`bucket`", 0..=MAX_COUNT)?;
        let min_chars = reader.number::<i32>("`minn`", 0..=MAX_COUNT)?;
        let max_chars = reader.number::<i32>("`maxn`", 0..=MAX_NGRAM)?;
        // Classifiers of version 11 were trained without character n-grams, whatever their header says.
        let max_chars = if version == 11 || min_chars > max_chars { 0 } else { max_chars };
        if buckets == 0 && (max_chars > 0 || max_words > 1) {
            return Err(reader.damaged("it has n-grams, but `bucket` is 0"));
        }
        // `lrUpdateRate` and `t` matter only in training.
        reader.value::<i32>()?;
        reader.value::<f64>()?;
        Ok(Self { width, loss, buckets, min_chars, max_chars, max_words })
    }
}

/// Fails unless the file starts as a model does, and says what it seems to be.
pub fn check_signature(file: &[u8]) -> Result<(), &'static str> {
    if file.starts_with(&MAGIC.to_le_bytes()) {
        return Ok(());
    }
    let start = String::from_utf8_lossy(&file[..file.len().min(256)]);
    let text = start.trim_start_matches('\u{feff}').trim_start();
    let first_line: Vec<&str> = text.lines().next().unwrap_or_default().split_whitespace().collect();
    let archives: [&[u8]; 5] = [b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh"];
    Err(if file.is_empty() {
        "it is empty; download or copy the model again"
    } else if is_lfs_pointer(text.as_bytes()) {
        "it is a Git LFS pointer, not the model; run `git lfs pull`, or name the model with an hf:// URL"
    } else if text.starts_with('<') {
        "it is a web page, not the model; download the file that the page links to, or name it with an hf:// URL"
    } else if first_line.len() == 2 && first_line.iter().all(|number| number.parse::<u64>().is_ok()) {
        "it is a .vec file of word vectors, and has no labels; use a .bin or .ftz file from `fasttext supervised`"
    } else if archives.iter().any(|magic| file.starts_with(magic)) {
        "it is compressed or an archive; unpack it, and name the fastText .bin or .ftz file in it"
    } else {
        "it is not a fastText model; use a .bin or .ftz file from `fasttext supervised`"
    })
}
