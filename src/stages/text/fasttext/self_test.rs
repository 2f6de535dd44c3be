//! The self-test's cases: a small random model for each loss, on text that has every kind of word.

use std::path::Path;
use std::{fs, io};

use fastrand::Rng;

use crate::batch::HostColumn;
use crate::error::Result;
use crate::fasttext::writer::{Loss, ModelContents};
use crate::gpu::SelfTestCase;
use crate::stages::self_test::Fixture;

const KNOWN_WORDS: [&str; 9] = ["</s>", "the", "a", "of", "café", "naïve", "слово", "語", "internationalisation"];
const OTHER_WORDS: [&str; 9] = ["x", "them", "cafés", "словом", "日本語🙂", "</s>x", "__label_", "__label__z", "#3"];
const SPACES: [&str; 8] = [" ", " ", " ", "\n", "\r\n", "\t", "\0", " \x0b\x0c "];
const BUCKETS: u32 = 211;

pub fn cases() -> Vec<SelfTestCase> {
    let fixture = Fixture { write_files, columns };
    let keys = ["model = 'pruned.ftz'", "model = 'wide.bin', label = '#2'", "model = 'narrow.bin'"];
    keys.map(|keys| fixture.case("fasttext", &["fasttext"], format!("input = 'text', output = 'y', {keys}"))).into()
}

fn write_files(folder: &Path) -> io::Result<()> {
    let base = ModelContents { words: KNOWN_WORDS.map(str::to_owned).into(), buckets: BUCKETS, ..Default::default() };
    let kept_buckets = Some((0..BUCKETS).rev().step_by(3).collect());
    let pruned = ModelContents { loss: Loss::Hierarchical, char_ngrams: [2, 4], kept_buckets, ..base.clone() };
    let wide = ModelContents { char_ngrams: [1, 2], word_ngrams: 3, ..base.clone() };
    // Without a vector for `</s>`, an empty row has no features.
    let narrow = ModelContents { loss: Loss::OneVsAll, word_ngrams: 2, words: base.words[1..].to_vec(), ..base };
    fs::write(folder.join("pruned.ftz"), with_random_weights(pruned, 70, 16))?;
    fs::write(folder.join("wide.bin"), with_random_weights(wide, 9, 67))?;
    fs::write(folder.join("narrow.bin"), with_random_weights(narrow, 5, 3))
}

fn with_random_weights(model: ModelContents, labels: usize, width: usize) -> Vec<u8> {
    let mut random = Rng::with_seed(1);
    let mut matrix = |rows, scale: f32| {
        (0..rows).map(|_| (0..width).map(|_| scale * (2.0 * random.f32() - 1.0)).collect()).collect()
    };
    let ngrams = model.kept_buckets.as_ref().map_or(BUCKETS as usize, Vec::len);
    let (input, output) = (matrix(model.words.len() + ngrams, 1.0), matrix(labels, 3.0));
    // These labels lack the usual prefix, so only the dictionary tells them from words.
    let labels = (0..labels).map(|label| (format!("#{label}"), 200 / (label as u64 + 1))).collect();
    ModelContents { input, output, labels, ..model }.to_bytes()
}

fn columns() -> Result<Vec<(&'static str, HostColumn)>> {
    let mut random = Rng::with_seed(2);
    let words = [&KNOWN_WORDS[1..], &OTHER_WORDS].concat();
    let mut prose = |count: usize| -> String {
        (0..count).flat_map(|_| [words[random.usize(..words.len())], SPACES[random.usize(..SPACES.len())]]).collect()
    };
    let mut rows = vec![
        String::new(),
        "</s> the".to_owned(),
        "them".to_owned(),
        prose(300),
        // A word that spans two ends of chunks, and then `</s>` in a chunk that is not the last.
        format!("{} {} {} </s> {}", prose(100), "wörd".repeat(300), prose(20), prose(150)),
        // The row's end is in a chunk of its own.
        format!("{}cafés", " ".repeat(1018)),
    ];
    rows.extend((1..8).map(|count| prose(count * count)));
    Ok(vec![("text", HostColumn::from_strings([None].into_iter().chain(rows.into_iter().map(Some)))?)])
}
