//! Split patterns that have no name.

use fastrand::Rng;
use serde_json::{Value, json};

use super::fixtures;
use super::harness::{Job, assert_exact, oracle};
use super::text;

#[path = "../../../src/tokenizer/split/tests/random.rs"]
mod random;

/// Rows for [`random_tokenizers`]. They are short, because the oracle may take exponential time.
pub fn short_rows() -> Vec<Option<String>> {
    let mut random = Rng::with_seed(1);
    (0..300).map(|_| Some(random::text(&mut random, 11))).collect()
}

/// Rows in which threads start, and blocks end, at every kind of place.
pub fn long_rows() -> Vec<Option<String>> {
    let mut random = Rng::with_seed(2);
    (0..40).map(|_| Some(random::text(&mut random, 150))).chain(text::awkward_rows(3, 40)).collect()
}

/// Tokenizers with up to three random steps, each with whether it is safe for [`long_rows`]. In their vocabulary, the
/// bytes on both sides of any cut merge, so that most wrong cuts change the ids.
pub fn random_tokenizers(seed: u64) -> impl Iterator<Item = (Value, bool)> {
    let mut random = Rng::with_seed(seed);
    let mut file = fixtures::tokenizer("llama3");
    file["model"] = pairs_model();
    std::iter::repeat_with(move || {
        let regexes: Vec<String> = (0..random.usize(1..4)).map(|_| random::regex(&mut random)).collect();
        let mut step = |regex: &String| match random.u8(..8) {
            0 => json!({ "type": "Digits", "individual_digits": random.bool() }),
            1 => fixtures::split(regex, random.choice(["MergedWithPrevious", "MergedWithNext", "Contiguous"]).unwrap()),
            _ => fixtures::split(regex, "Isolated"),
        };
        let steps: Vec<Value> = regexes.iter().map(&mut step).collect();
        file["pre_tokenizer"] = fixtures::splits_pre_tokenizer(steps, random.u8(..4) == 0);
        (file.clone(), !regexes.iter().any(|regex| random::has_nested_repeats(regex)))
    })
}

fn pairs_model() -> Value {
    let mut tokens = Vec::from_iter(tokenizers::pre_tokenizers::byte_level::ByteLevel::alphabet());
    tokens.sort_unstable();
    let mut tokens: Vec<String> = tokens.into_iter().map(String::from).collect();
    let spelled = |c: char| {
        let mut text = tokenizers::NormalizedString::from(c.to_string());
        tokenizers::Normalizer::normalize(&tokenizers::normalizers::ByteLevel, &mut text).unwrap();
        text.get().chars().collect::<Vec<char>>()
    };
    let characters: Vec<Vec<char>> = random::CHARACTERS.chars().map(spelled).collect();
    let mut merges = Vec::new();
    for (left, right) in characters.iter().flat_map(|left| characters.iter().map(move |right| (left, right))) {
        let pair = [left[left.len() - 1], right[0]];
        if !merges.contains(&pair) {
            merges.push(pair);
            tokens.push(String::from_iter(pair));
        }
    }
    let vocab: serde_json::Map<_, _> = tokens.into_iter().zip((0..).map(Value::from)).collect();
    json!({ "type": "BPE", "vocab": vocab, "merges": merges })
}

/// Runs `file` on the CPU, and says whether it got our own engine.
pub fn is_native(job: &Job, file: &Value) -> bool {
    job.with_json(file, "").succeeds().json()["stages"][0]["engine"] == "native"
}

#[test]
fn random_patterns_are_exact_on_whichever_engine_they_get() {
    let jobs = [Job::new(short_rows()), Job::new(long_rows())];
    let mut native = 0;
    for (file, allows_long_rows) in random_tokenizers(1).take(30) {
        let job = &jobs[usize::from(allows_long_rows)];
        native += usize::from(is_native(job, &file));
        job.assert_ids(&job.expected(&oracle(&file.to_string(), "plain"), false), &file["pre_tokenizer"].to_string());
    }
    assert!(native >= 8, "only {native} were native");
}

#[test]
fn unmatched_text_may_be_removed_only_if_there_is_none() {
    let job = Job::new(text::awkward_rows(4, 40));
    for (regex, engine) in [(fixtures::QWEN35, "native"), (fixtures::CL100K, "native"), (r"\S+", "tokenizers")] {
        let (mut file, mut split) = (fixtures::tokenizer("llama3"), fixtures::split(regex, "Removed"));
        split["invert"] = true.into();
        file["pre_tokenizer"] = fixtures::splits_pre_tokenizer(vec![split], false);
        assert_exact(&job, regex, &file, "plain", engine);
    }
}

#[test]
fn a_string_to_split_at_is_taken_literally() {
    let (mut file, mut split) = (fixtures::tokenizer("llama3"), fixtures::split("", "MergedWithNext"));
    split["pattern"] = json!({ "String": "." });
    file["pre_tokenizer"] = fixtures::splits_pre_tokenizer(vec![split], false);
    assert_exact(&Job::new(text::awkward_rows(5, 40)), "string", &file, "plain", "native");
}

#[test]
fn a_malformed_pattern_in_a_file_is_an_error() {
    let mut file = fixtures::tokenizer("llama3");
    file["pre_tokenizer"] = fixtures::pattern_pre_tokenizer(r"\p{Nonsense}+|.");
    Job::new(text::rows(&["the cat"])).with_json(&file, "").fails(2).says(&["cannot load tokenizer.json"]);
}
