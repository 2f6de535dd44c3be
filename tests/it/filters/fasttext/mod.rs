//! The `fasttext` op: against a plain `reference` on random models, against the C++ `library` on trained ones, on
//! `devices`, and with `bad_files`.

mod bad_files;
mod devices;
mod library;
mod reference;
#[path = "../../../../src/fasttext/writer.rs"]
mod writer;

use arrow_array::types::Float32Type;
use fastrand::Rng;

use self::writer::{Loss, ModelContents};
use crate::stages::harness::back_ends;
use crate::support::Scratch;
use crate::support::data::{row_numbers, scalar_rows, string_rows, strings, table};

const WORDS: [&str; 8] = ["the", "</s>", "a", "abcd", "abcde", "été", "слово", "__label__word"];
const UNKNOWN: [&str; 10] = ["b", "abcdf", "étés", "語🙂", "a\u{a0}b", "<s>", "x</s>", "__label_", "__label__q", "#1"];

/// The shapes of models: the loss, the labels, the width, the character and word n-grams, and whether it is pruned.
type Shape = (Loss, usize, usize, [u32; 2], u32, bool);

const LANGUAGES: Shape = (Loss::Hierarchical, 40, 16, [2, 4], 1, true);
const QUALITY: Shape = (Loss::Softmax, 2, 100, [0, 0], 2, false);

/// A model with random weights that quantization leaves as they are. Its labels are `#0`, `#1` and so on.
fn random_model((loss, labels, width, char_ngrams, word_ngrams, is_pruned): Shape) -> ModelContents {
    let mut random = Rng::with_seed(width as u64);
    let buckets = if char_ngrams[1] > 0 || word_ngrams > 1 { 101 } else { 0 };
    let kept_buckets: Option<Vec<u32>> = is_pruned.then(|| (0..buckets).rev().filter(|_| random.bool()).collect());
    let rows = WORDS.len() + kept_buckets.as_ref().map_or(buckets as usize, Vec::len);
    let input = (0..rows).map(|_| (0..width).map(|_| f32::from(random.i8(..)) / 128.0).collect()).collect();
    let output = (0..labels).map(|_| (0..width).map(|_| 4.0 * random.f32() - 2.0).collect()).collect();
    let prefix = |label: usize| if label == 1 { "" } else { "__label__" };
    let labels = (0..labels).map(|label| (format!("{}#{label}", prefix(label)), 60 / (label as u64 + 1) + 1)).collect();
    let words = WORDS.map(str::to_owned).into();
    ModelContents { loss, words, labels, char_ngrams, word_ngrams, buckets, kept_buckets, input, output }
}

/// Known and unknown words between spaces of every kind. None is `</s>`.
fn random_text(words: usize, random: &mut Rng) -> String {
    let all = [&WORDS[..1], &WORDS[2..], &UNKNOWN].concat();
    let spaces = [" ", " ", "  ", "\n", "\r\n", "\t", "\x0b", "\x0c", "\0"];
    (0..words).flat_map(|_| [*random.choice(&all).unwrap(), random.choice(spaces).unwrap()]).collect()
}

/// A folder with the rows as `in.parquet`.
fn folder_with(rows: &[Option<String>]) -> Scratch {
    let scratch = Scratch::new();
    let columns = vec![("id", row_numbers(rows.len())), ("text", strings(rows.iter().map(Option::as_ref)))];
    scratch.write_parquet("in.parquet", &table(columns));
    scratch
}

/// A stage that runs the model in the file `name`, and writes the column `name`.
fn stage(name: &str, more_keys: &str) -> String {
    format!("[[stage]]\nop = 'fasttext'\ninput = 'text'\noutput = '{name}'\nmodel = '{name}'\n{more_keys}\n")
}

fn pipeline(stages: &str) -> String {
    format!("[input]\npath = 'in.parquet'\n[output]\npath = 'out'\n{stages}")
}

/// Each row's label and score.
fn results(scratch: &Scratch, name: &str) -> Vec<(Option<String>, Option<f32>)> {
    let rows = scratch.read_parquet("out/data/in.parquet");
    string_rows(&rows, name).into_iter().zip(scalar_rows::<Float32Type>(&rows, &format!("{name}_score"))).collect()
}

/// Checks the column `name` against the reference.
#[track_caller]
fn assert_as_reference(scratch: &Scratch, name: &str, model: &ModelContents, scored: Option<usize>, back_end: &str) {
    let texts = string_rows(&scratch.read_parquet("out/data/in.parquet"), "text");
    for (row, (text, found)) in texts.iter().zip(results(scratch, name)).enumerate() {
        let place = format!("row {row} of `{name}` on {back_end}");
        let Some(expected) = text.as_ref().and_then(|text| reference::probabilities(model, text)) else {
            assert_eq!(found, (None, None), "{place}");
            continue;
        };
        let best = (0..expected.len()).max_by(|&a, &b| expected[a].total_cmp(&expected[b])).unwrap();
        assert_eq!(found.0, Some(format!("#{best}")), "{place}");
        let (found, expected) = (f64::from(found.1.unwrap()), expected[scored.unwrap_or(best)].min(1.0));
        assert!((found - expected).abs() < 3e-6, "{place}: {found}, not {expected}");
    }
}

fn check_on_every_back_end(shapes: &[(Shape, Option<usize>)]) {
    let mut random = Rng::with_seed(1);
    let fixed = ["", " \n", "b", "</s>", "the </s>", "the </s> abcd", "__label__q", "#1 #1 a", "a __label__q #1 abcd"];
    let mut rows: Vec<Option<String>> = fixed.map(|text| Some(text.to_owned())).into();
    rows.extend([None, Some(random_text(400, &mut random))]);
    rows.push(Some(format!("{}</s> {}", random_text(200, &mut random), random_text(200, &mut random))));
    // The most words that a kernel's chunk can have.
    rows.push(Some(["b"; 512].join(" ")));
    // Words that end, start and go on at the end of a kernel's chunk, with and without more text.
    rows.extend((1019..=1025).map(|spaces| Some(format!("a{}étés{}", " ".repeat(spaces - 2), ["", " b"][spaces % 2]))));
    let scratch = folder_with(&rows);

    let (mut stages, mut models) = (String::new(), Vec::new());
    for (index, &(shape, scored)) in shapes.iter().enumerate() {
        let (name, model) = (format!("m{index}"), random_model(shape));
        scratch.write(&name, model.to_bytes());
        stages += &stage(&name, &scored.map_or(String::new(), |label| format!("label = '#{label}'")));
        models.push((name, model, scored));
    }
    for (back_end, run) in back_ends(&scratch, &stages) {
        let report = run.succeeds().json();
        assert_eq!(report["rows_out"], rows.len());
        assert_eq!(report["counters"]["rows_classified_up_to_eos"], 4 * shapes.len(), "{back_end}");
        assert!(report["counters"]["rows_classified_on_host"].is_null(), "{back_end}");
        models.iter().for_each(|(name, model, scored)| assert_as_reference(&scratch, name, model, *scored, &back_end));
    }
}

#[test]
fn hierarchical_softmax_equals_the_reference() {
    let one_label = (Loss::Hierarchical, 1, 2, [0, 0], 1, false);
    let narrowed = (Loss::Hierarchical, 3, 24, [3, 6], 2, true);
    check_on_every_back_end(&[(LANGUAGES, None), (LANGUAGES, Some(37)), (one_label, None), (narrowed, Some(0))]);
}

#[test]
fn softmax_equals_the_reference() {
    let (wide, all_ngrams) = ((Loss::Softmax, 70, 85, [2, 5], 1, false), (Loss::Softmax, 4, 5, [1, 3], 4, false));
    check_on_every_back_end(&[(QUALITY, Some(1)), (wide, None), (all_ngrams, None)]);
}

#[test]
fn one_vs_all_equals_the_reference() {
    let (words_only, saturated) =
        ((Loss::OneVsAll, 6, 7, [0, 0], 1, false), (Loss::OneVsAll, 40, 200, [0, 1], 2, true));
    check_on_every_back_end(&[(words_only, Some(3)), (saturated, None)]);
}

#[test]
fn a_row_with_no_feature_gets_nulls_and_is_counted() {
    let mut model = random_model((Loss::Softmax, 3, 4, [0, 0], 1, false));
    model.words[1] = "other".to_owned();
    let scratch = folder_with(&["", "unheard of", "the"].map(|text| Some(text.to_owned())));
    scratch.write("m", model.to_bytes());
    for (back_end, run) in back_ends(&scratch, &stage("m", "")) {
        assert_eq!(run.succeeds().json()["counters"]["rows_without_features"], 2, "{back_end}");
        assert_as_reference(&scratch, "m", &model, None, &back_end);
    }
}

#[test]
fn dropped_rows_are_not_read_and_later_stages_see_the_score() {
    let model = random_model(QUALITY);
    let mut random = Rng::with_seed(2);
    let rows: Vec<_> =
        (0..20).map(|row| Some(if row < 5 { "</s>".into() } else { random_text(3, &mut random) })).collect();
    let is_good = |text: &&Option<String>| reference::probabilities(&model, text.as_ref().unwrap()).unwrap()[0] >= 0.5;
    let good: Vec<_> = rows[5..].iter().filter(is_good).cloned().collect();
    assert!((1..15).contains(&good.len()));

    let scratch = folder_with(&rows);
    scratch.write("m", model.to_bytes());
    let filter = |column: &str, min: &str| format!("[[stage]]\nop = 'filter'\ncolumn = '{column}'\nmin = {min}\n");
    let stages = filter("id", "5") + &stage("m", "label = '__label__#0'") + &filter("m_score", "0.5");
    for (back_end, run) in back_ends(&scratch, &stages) {
        assert!(run.succeeds().json()["counters"]["rows_classified_up_to_eos"].is_null(), "{back_end}");
        assert_eq!(string_rows(&scratch.read_parquet("out/data/in.parquet"), "text"), good, "{back_end}");
        assert_as_reference(&scratch, "m", &model, Some(0), &back_end);
    }
}

/// Work that grew with the square of a row's or a word's length would not finish, and a sum in `f32` would drift.
#[test]
#[ignore = "needs an optimised build"]
fn huge_rows_keep_their_precision() {
    const BYTES: usize = 64 << 20;
    let sentence = "the abcd étés b ";
    let repeated = |times: [usize; 3]| [sentence.repeat(times[0]), "ab".repeat(times[1]), "a ".repeat(times[2])];
    let rows = repeated([BYTES / sentence.len(), BYTES / 2, 1_000_000]);
    let (scratch, model) = (folder_with(&rows.map(Some)), random_model((Loss::Softmax, 3, 16, [2, 4], 2, true)));
    scratch.write("m", model.to_bytes());
    scratch.run(&pipeline(&stage("m", "label = '#0'"))).succeeds();
    // The score of a repeated text converges as its two ends come to matter less.
    for ((_, found), shorter) in results(&scratch, "m").into_iter().zip(repeated([20_000, 200_000, 100_000])) {
        let expected = reference::probabilities(&model, &shorter).unwrap()[0];
        assert!((f64::from(found.unwrap()) - expected).abs() < 2e-5, "{found:?}, not {expected}");
    }
}

/// A model of 32 MiB.
fn large_model() -> Vec<u8> {
    const BUCKETS: u32 = 1 << 17;
    let mut model = random_model((Loss::Softmax, 20, 64, [2, 4], 1, false));
    let (small, vectors_end) = (model.to_bytes(), 17 + 20 * 64 * 4);
    // Zeros are put in for the added buckets, since writing so many vectors is slow in a debug build.
    (model.buckets, model.input) = (BUCKETS, Vec::new());
    let mut bytes = model.to_bytes();
    bytes.truncate(bytes.len() - vectors_end - 16);
    let rows = WORDS.len() + BUCKETS as usize;
    bytes.extend([rows as u64, 64].into_iter().flat_map(u64::to_le_bytes));
    [&bytes[..], &vec![0; rows * 64 * 4], &small[small.len() - vectors_end..]].concat()
}

#[test]
#[ignore = "needs Python"]
fn threads_share_a_model() {
    let (scratch, bytes) = (folder_with(&vec![Some("some words ".repeat(100)); 200]), large_model());
    for copy in 0..4 {
        scratch.write(&format!("in/{copy}.parquet"), std::fs::read(scratch.path("in.parquet")).unwrap());
    }
    scratch.write("m", &bytes);
    scratch.write("pipeline.toml", pipeline(&stage("m", "")));
    let [one, four] =
        ["1", "4"].map(|count| scratch.peak_bytes(&["--input", "in", "--threads", count, "--output", count]));
    assert!(four < one + bytes.len(), "{one} bytes with one thread, and {four} with four");
}

#[test]
fn loading_leaves_one_copy_of_a_model() {
    let (scratch, bytes) = (folder_with(&[None]), large_model());
    scratch.write("m", &bytes);
    scratch.write("pipeline.toml", pipeline(&stage("m", "")));
    let report = scratch.rocpipe(&["check", "pipeline.toml", "--device", "cpu", "--json"]).succeeds().json();
    let held = report["memory"]["models"].as_u64().unwrap() as usize;
    assert!((bytes.len()..bytes.len() * 3 / 2).contains(&held), "{held} bytes for a file of {}", bytes.len());
}
