//! Documents whose ids are known without a tokenizer: each letter is one token.

use parquet::file::properties::WriterProperties;
use serde_json::{Map, Value, json};

use crate::support::Scratch;
use crate::support::data::{row_numbers, strings, table};

pub const LETTERS: &str = "abcdefghijklmnopqrstuvwxyz";
pub const PAD: &str = "<pad>";
pub const PAD_ID: i32 = 2;
pub const OUTPUT: &str = "out/data/docs.parquet";

pub struct Corpus {
    pub scratch: Scratch,
    /// By row of `in/docs.parquet`.
    pub ids: Vec<Option<Vec<i32>>>,
}

impl Corpus {
    /// 400 rows, some null, some empty, and some of up to 300 tokens.
    pub fn mixed(vocabulary: i32) -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        let length = |_| match random.usize(..20) {
            0 => None,
            1 => Some(0),
            2 => Some(random.usize(64..300)),
            _ => Some(random.usize(1..64)),
        };
        Self::with_lengths(vocabulary, (0..400).map(length))
    }

    /// `z` is the vocabulary's last token, and the other letters are spread below it.
    pub fn with_lengths(vocabulary: i32, lengths: impl IntoIterator<Item = Option<usize>>) -> Self {
        let id = |letter: u8| vocabulary - 1 - i32::from(b'z' - letter) * (vocabulary / 30);
        let mut tokens: Map<String, Value> = LETTERS.chars().map(|c| (c.into(), id(c as u8).into())).collect();
        tokens.insert(PAD.into(), PAD_ID.into());

        let mut random = fastrand::Rng::with_seed(2);
        let mut text = |len: usize| (0..len).map(|_| random.lowercase()).collect::<String>();
        let texts: Vec<Option<String>> = lengths.into_iter().map(|len| len.map(&mut text)).collect();
        let ids = texts.iter().map(|text| text.as_ref().map(|text| text.bytes().map(id).collect())).collect();

        let scratch = Scratch::new();
        scratch.write("vocab.json", json!({ "vocab": tokens }).to_string());
        // Many row groups, so that a small batch size gives many batches.
        let groups = WriterProperties::builder().set_max_row_group_row_count(Some(texts.len() / 50 + 1)).build();
        let rows = table(vec![("id", row_numbers(texts.len())), ("text", strings(texts))]);
        scratch.write_parquet_with("in/docs.parquet", &rows, groups);
        Self { scratch, ids }
    }

    /// The rows that have tokens, with their numbers.
    pub fn documents(&self) -> Vec<(i64, &[i32])> {
        let rows = (0..).zip(&self.ids).filter_map(|(row, ids)| Some((row, ids.as_deref()?)));
        rows.filter(|(_, ids)| !ids.is_empty()).collect()
    }

    pub fn tokens(&self) -> usize {
        self.ids.iter().flatten().map(Vec::len).sum()
    }

    /// What `rows_dropped` should be for an output of documents.
    pub fn skipped(&self) -> Value {
        let count = |wanted: Option<Vec<i32>>| self.ids.iter().filter(|&ids| *ids == wanted).count();
        json!({ "null": count(None), "empty": count(Some(Vec::new())) })
    }
}

/// A pipeline that tokenizes the corpus, with `output` added to its `[output]`.
pub fn pipeline(output: &str) -> String {
    format!(
        r#"[input]
path = "in"
[[stage]]
op = "tokenize"
input = "text"
output = "input_ids"
tokenizer = "vocab.json"
[output]
path = "out"
{output}
"#
    )
}
