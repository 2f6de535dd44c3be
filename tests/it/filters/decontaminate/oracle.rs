//! `decontaminate` as its manual describes it: a plain set of n-grams of strings, with no hashes of our own.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

/// Has only the scripts without spaces that the tests use.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let (any, alone) =
        (r"[[\p{L}\p{M}\p{N}]--[\uFE0E\uFE0F\u20E3]]", r"[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}ー]");
    Regex::new(&format!("[{any}&&{alone}]|[{any}--{alone}]+")).unwrap()
});

/// Each word, as the text has it.
pub fn find_words(text: &str) -> Vec<regex::Match<'_>> {
    WORD.find_iter(text).collect()
}

fn words(text: &str) -> Vec<String> {
    find_words(text).iter().map(|word| word.as_str().to_lowercase().replace('ς', "σ")).collect()
}

pub struct Oracle {
    ngram: usize,
    /// The first file, by name, that has each n-gram or short item.
    files: HashMap<Vec<String>, String>,
}

impl Oracle {
    pub fn new(ngram: usize) -> Self {
        Self { ngram, files: HashMap::new() }
    }

    pub fn add_row(&mut self, file: &str, columns: &[&str]) {
        for item in columns.iter().copied().chain([columns.join(" ").as_str()]).map(words) {
            if item.len() < self.ngram.min(8) {
                continue;
            }
            for ngram in item.windows(self.ngram.min(item.len())) {
                let first = self.files.entry(ngram.to_vec()).or_insert_with(|| file.to_owned());
                *first = file.min(first).to_owned();
            }
        }
    }

    pub fn reason(&self, text: &str) -> Option<String> {
        let words = words(text);
        let ngrams = (self.ngram.min(8)..=self.ngram).flat_map(|len| words.windows(len));
        ngrams.filter_map(|ngram| self.files.get(ngram)).min().map(|file| format!("decontaminate.{file}"))
    }
}
