//! Pairs of a known Jaccard similarity are joined as often as the manual says.

use fastrand::Rng;
use serde_json::json;

use super::{SHOW, dedup, pipeline, read_rows, write_rows};
use crate::support::Scratch;

const ENGLISH: &str = "the of and to in is that for it as was with be by on not he this are or his from at which but \
    have an had they you were their one all we can her has there been if more when will would who so no river stone";

const PAIRS: usize = 400;

/// The shingles of a row, and how many of them the other row lacks. The similarities are 0.5, 0.7 and 0.8.
const SHIFTS: [(usize, usize); 3] = [(12, 4), (17, 3), (18, 2)];

fn assert_rates(words: &[String], space: &str) {
    let (scratch, mut random, mut rows) = (Scratch::new(), Rng::with_seed(7), Vec::new());
    for (shingles, shift) in SHIFTS.into_iter().flat_map(|pair| [pair; PAIRS]) {
        let text = Vec::from_iter((0..shingles + shift + 4).map(|_| random.choice(words).unwrap().as_str()));
        rows.extend([&text[..shingles + 4], &text[shift..]].map(|words| json!({ "text": words.join(space) })));
    }
    write_rows(&scratch, "in", &["a.parquet"], rows);
    for (keys, bands, band_size) in [("", 14, 8), ("bands = 6, band_size = 3, seed = 2", 6, 3)] {
        scratch.run(&pipeline(&[dedup(&[SHOW, keys])], "")).afresh().succeeds();
        for (rows, (shingles, shift)) in read_rows(&scratch, "out/data").chunks(2 * PAIRS).zip(SHIFTS) {
            assert!(rows.chunks(2).all(|pair| pair[0]["duplicate"].is_null()), "unrelated rows were joined");
            let joined = rows.chunks(2).filter(|pair| pair[1]["cluster"] == pair[0]["id"]).count() as f64;
            let similarity = (shingles - shift) as f64 / (shingles + shift) as f64;
            let chance = 1.0 - (1.0 - similarity.powi(band_size)).powi(bands);
            let (mean, deviation) = (PAIRS as f64 * chance, (PAIRS as f64 * chance * (1.0 - chance)).sqrt());
            println!("{bands} × {band_size} at {similarity}: {joined} joined, {mean:.1} ± {deviation:.1} expected");
            assert!((joined - mean).abs() < 3.5 * deviation);
        }
    }
}

#[test]
fn english_pairs_are_joined_at_the_predicted_rate() {
    assert_rates(&Vec::from_iter(ENGLISH.split(' ').map(str::to_owned)), " ");
}

#[test]
fn chinese_pairs_are_joined_at_the_predicted_rate() {
    assert_rates(&Vec::from_iter(('一'..='龥').take(500).map(String::from)), "");
}
