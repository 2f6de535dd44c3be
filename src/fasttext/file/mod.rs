//! Reads the `.bin` and `.ftz` files of supervised models.
//!
//! A file has a `header`, the dictionary, the n-gram buckets that pruning kept, the input matrix of the features'
//! vectors, and the output matrix. The matrices are plain or `quantized`. Nothing is allocated for a size that the file
//! claims until its bytes are known to be there.

mod header;
mod quantized;
mod reader;

use std::ops::Range;

use self::header::{Header, LossKind, MAX_COUNT};
use self::quantized::QuantizedMatrix;
use self::reader::Reader;
use super::dictionary::{Dictionary, Spellings};
use super::matrix::Matrix;
use super::ngrams::{KeptBuckets, Ngrams};
use super::output::{Loss, OutputLayer};
use super::tree::Tree;

/// Nothing else in a pruned file confirms its number of buckets, and their index takes two bits for each. The default
/// is 2 million.
const MAX_PRUNED_BUCKETS: usize = 1 << 28;

pub struct ModelFile {
    pub dictionary: Dictionary,
    pub ngrams: Ngrams,
    pub vectors: Matrix,
    pub output: OutputLayer,
}

/// A plain input matrix stays in `file`, which becomes its buffer.
pub fn read(file: Vec<u8>) -> Result<ModelFile, String> {
    header::check_signature(&file)?;
    let reader = &mut Reader::new(&file);
    let header = Header::read(reader)?;
    let width = header.width;

    reader.section = "dictionary";
    let StoredDictionary { spellings, words, label_counts, kept } = StoredDictionary::read(reader, header.buckets)?;
    let loss = match header.loss {
        LossKind::Softmax => Loss::Softmax,
        LossKind::OneVsAll => Loss::OneVsAll,
        LossKind::Hierarchical if label_counts.contains(&0) || !label_counts.iter().rev().is_sorted() => {
            return Err(reader.damaged("the labels' counts are 0 or out of order"));
        }
        LossKind::Hierarchical => Loss::Hierarchical(Tree::new(&label_counts)),
    };

    reader.section = "input matrix";
    let is_quantized = reader.flag("the flag for quantization")?;
    if kept.is_some() && !is_quantized {
        return Err(reader.damaged("it is pruned, but not quantized"));
    }
    let input =
        StoredMatrix::read(reader, is_quantized, words + kept.as_ref().map_or(header.buckets, Vec::len), width)?;

    reader.section = "output matrix";
    let is_quantized = reader.flag("`qout`")? && is_quantized;
    let weights = match StoredMatrix::read(reader, is_quantized, label_counts.len(), width)? {
        StoredMatrix::Plain(place) => Matrix::copied(&file[place], width),
        StoredMatrix::Quantized(matrix) => matrix.decode(|row| row)?,
    };
    let vectors = match input {
        StoredMatrix::Plain(place) => Matrix::within(file, place, width),
        StoredMatrix::Quantized(matrix) => matrix.decode(|row| match &kept {
            Some(kept) if row >= words => words + kept[row - words].row,
            _ => row,
        })?,
    };
    if let Some(weight) = vectors.bad_weight().or_else(|| weights.bad_weight()) {
        return Err(format!(
            "it has a weight of {weight:e}, so it is damaged or its training diverged; get another copy"
        ));
    }

    let [min_chars, max_chars, max_words, buckets] =
        [header.min_chars, header.max_chars, header.max_words, header.buckets].map(|number| number as u32);
    let kept = kept.map(|kept| KeptBuckets::new(buckets, kept.iter().map(|kept| kept.bucket as u32)));
    Ok(ModelFile {
        dictionary: Dictionary::new(spellings, words),
        ngrams: Ngrams { min_chars, max_chars, max_words, buckets, kept },
        vectors,
        output: OutputLayer { loss, weights },
    })
}

struct StoredDictionary {
    spellings: Spellings,
    words: usize,
    /// How often each label was seen in training.
    label_counts: Vec<u64>,
    /// In the order of the buckets. `None` unless the model is pruned.
    kept: Option<Vec<KeptBucket>>,
}

struct KeptBucket {
    bucket: usize,
    /// Where its vector is stored, counted from the first n-gram's.
    row: usize,
}

impl StoredDictionary {
    fn read(reader: &mut Reader, buckets: usize) -> Result<Self, String> {
        let entries = reader.number::<i32>("the number of entries", 1..=MAX_COUNT)?;
        let words = reader.number::<i32>("the number of words", 0..=entries)?;
        reader.expect::<i32>("the number of labels", entries - words)?;
        if words == entries {
            return Err("it has no labels; train it on lines that have a word such as `__label__good`".to_owned());
        }
        let _training_tokens: i64 = reader.value()?;
        // This is -1 unless the model is pruned.
        let kept_count = usize::try_from(reader.value::<i64>()?).ok();

        let (mut spellings, mut label_counts) = (Spellings::default(), Vec::new());
        for id in 0..entries {
            spellings.push(reader.string()?)?;
            let count = reader.number::<i64>("an entry's count", 0..=i64::MAX as usize)?;
            reader.expect::<u8>("an entry's type", usize::from(id >= words))?;
            label_counts.extend((id >= words).then_some(count as u64));
        }
        let kept = kept_count.map(|count| read_kept_buckets(reader, count, buckets)).transpose()?;
        Ok(Self { spellings, words, label_counts, kept })
    }
}

fn read_kept_buckets(reader: &mut Reader, count: usize, buckets: usize) -> Result<Vec<KeptBucket>, String> {
    if count > buckets || buckets > MAX_PRUNED_BUCKETS {
        return Err(reader.damaged(format!("it claims to keep {count} of {buckets} buckets")));
    }
    let mut kept = Vec::new();
    for _ in 0..count {
        let bucket = reader.number::<i32>("a kept bucket", 0..=buckets - 1)?;
        kept.push(KeptBucket { bucket, row: reader.number::<i32>("a kept bucket's row", 0..=count - 1)? });
    }
    kept.sort_unstable_by_key(|kept| kept.bucket);
    match kept.windows(2).find(|pair| pair[0].bucket == pair[1].bucket) {
        Some(pair) => Err(reader.damaged(format!("bucket {} is kept twice", pair[0].bucket))),
        None => Ok(kept),
    }
}

enum StoredMatrix<'a> {
    /// The place of its `f32` values in the file.
    Plain(Range<usize>),
    Quantized(QuantizedMatrix<'a>),
}

impl<'a> StoredMatrix<'a> {
    fn read(reader: &mut Reader<'a>, is_quantized: bool, rows: usize, width: usize) -> Result<Self, String> {
        if is_quantized {
            return QuantizedMatrix::read(reader, rows, width).map(Self::Quantized);
        }
        expect_shape(reader, rows, width)?;
        let start = reader.position;
        reader.items(rows * width, size_of::<f32>())?;
        Ok(Self::Plain(start..reader.position))
    }
}

fn expect_shape(reader: &mut Reader, rows: usize, width: usize) -> Result<(), String> {
    reader.expect::<i64>("the number of rows", rows)?;
    reader.expect::<i64>("the number of columns", width)
}
