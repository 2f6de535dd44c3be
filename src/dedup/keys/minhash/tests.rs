use super::*;
use crate::error::Error;

fn keys(hasher: &mut MinHasher, text: &str) -> Vec<[u32; 3]> {
    let mut keys = vec![[0; 3]; hasher.settings.bands];
    hasher.sign(text, keys.as_flattened_mut(), &Cancel::default()).unwrap();
    keys
}

fn numbered_words(count: usize) -> String {
    (0..count).map(|number| format!("w{number} ")).collect()
}

/// The values were computed in Python, from the definition. Each is the last band's key.
#[test]
fn keys_are_those_of_earlier_releases() {
    let (default, gap) = (MinHash::DEFAULT, " ".repeat(2 * PART_BYTES));
    let with = |ngram, bands, band_size, seed| MinHash { ngram, bands, band_size, seed };
    let cases = [
        (default, String::new(), [0x7274e7a6, 0x5fcad000, 0x7fe4326c]),
        (default, "?!".into(), [0xd562b1e3, 0x320a73f2, 0xb65cfb33]),
        (default, "-".repeat(10_000), [0x057a01b8, 0x73e9b8c9, 0x4ebb4fad]),
        (default, "Größe, 42 漢字!".into(), [0xb23ffb28, 0x6af52f9d, 0x2742f7e5]),
        (default, numbered_words(5), [0x1aab28f7, 0xccb4ef2e, 0x1b4160a4]),
        (default, numbered_words(6), [0xd411d7fc, 0x377ca32b, 0x0b790f22]),
        (default, format!("a b{gap}c"), [0xeb237341, 0x6a4d1d10, 0xdcd7f2ee]),
        (default, numbered_words(3000), [0xee11dda9, 0xc6004234, 0x44d78494]),
        (with(1, 3, 1, 0), numbered_words(9) + &gap, [0x90a25530, 0x503a0723, 0x9bb766aa]),
        (with(64, 450, 20, u64::MAX), numbered_words(70), [0x46f1c467, 0x1bdb2e6d, 0x7ca442b0]),
        (with(2, 1, 16_384, 7), numbered_words(4), [0xfc59a972, 0x0c7f91fa, 0x5df5f265]),
    ];
    for (index, (settings, text, expected)) in cases.into_iter().enumerate() {
        assert_eq!(keys(&mut MinHasher::new(settings), &text).last(), Some(&expected), "case {index}");
    }
}

#[test]
fn keys_do_not_depend_on_where_parts_end_or_on_earlier_rows() {
    let mut hasher = MinHasher::new(MinHash::DEFAULT);
    for text in ["Größe 漢字", "one two Größe 漢字", "one two three Größe 漢字 four five"] {
        let expected = keys(&mut MinHasher::new(MinHash::DEFAULT), text);
        for in_first_part in 0..=text.len() {
            let padded = " ".repeat(PART_BYTES - in_first_part) + text + " ";
            assert_eq!(keys(&mut hasher, &padded), expected, "{in_first_part} bytes of `{text}`");
        }
    }
}

/// Panics unless `count` is within four standard deviations of the binomial distribution's mean.
#[track_caller]
fn assert_binomial(count: usize, trials: usize, probability: f64) {
    let mean = trials as f64 * probability;
    let deviation = (mean * (1.0 - probability)).sqrt();
    assert!((count as f64 - mean).abs() <= 4.0 * deviation, "{count} of {trials}, where {mean:.1} were expected");
}

#[test]
fn pairs_share_a_band_at_the_predicted_rate() {
    const PAIRS: usize = 500;
    let MinHash { ngram, bands, band_size, .. } = MinHash::DEFAULT;
    let (mut hasher, mut random) = (MinHasher::new(MinHash::DEFAULT), fastrand::Rng::with_seed(1));
    let latin: fn(&mut fastrand::Rng) -> String = |random| format!("w{} ", random.u32(..));
    let han: fn(&mut fastrand::Rng) -> String = |random| random.char('一'..='龥').into();
    // Both rows of a pair start with `shared` shingles, and each ends with `own` more.
    for (word, shared, own) in [(latin, 10, 5), (latin, 14, 3), (han, 12, 4), (han, 16, 2)] {
        let mut words = |count: usize| (0..count).map(|_| word(&mut random)).collect::<String>();
        let (mut equal_bands, mut joined_pairs) = (0, 0);
        for _ in 0..PAIRS {
            let start = words(shared + ngram - 1);
            let [left, right] = [words(own), words(own)].map(|end| keys(&mut hasher, &format!("{start}{end}")));
            let equal = left.iter().zip(&right).filter(|(left, right)| left == right).count();
            equal_bands += equal;
            joined_pairs += usize::from(equal > 0);
        }
        let per_band = (shared as f64 / (shared + 2 * own) as f64).powi(band_size as i32);
        assert_binomial(equal_bands, PAIRS * bands, per_band);
        assert_binomial(joined_pairs, PAIRS, 1.0 - (1.0 - per_band).powi(bands as i32));
    }
}

/// Minima are small numbers, so their own high bits would fail this.
#[test]
fn every_bit_of_a_key_is_set_half_the_time() {
    let mut hasher = MinHasher::new(MinHash { ngram: 1, bands: 16, band_size: 1, seed: 1 });
    let row = |row: usize| (0..20).map(|word| format!("r{row}w{word} ")).collect::<String>();
    let keys: Vec<_> = (0..500).flat_map(|number| keys(&mut hasher, &row(number))).collect();
    for bit in 0..96 {
        assert_binomial(keys.iter().filter(|key| key[bit / 32] >> (bit % 32) & 1 == 1).count(), keys.len(), 0.5);
    }
}

#[test]
fn a_long_row_needs_little_memory_and_can_be_cancelled() {
    let mut hasher = MinHasher::new(MinHash { bands: 1, ..MinHash::DEFAULT });
    let text = "a ".repeat(10 * PART_BYTES);
    let result = hasher.sign(&text, &mut [0; 3], &Cancel::after_checks(15));
    assert!(matches!(result, Err(Error::Cancelled)));
    assert!(hasher.words.capacity().max(hasher.shingles.capacity()) <= 2 * PART_BYTES);
}
