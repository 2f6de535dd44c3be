//! The hashes of words and of n-grams. `hip/ngrams.h` has the same for kernels.
//!
//! The hash of a sequence x₁ … xₙ is `mix(x₁·Bⁿ⁻¹ + … + xₙ₋₁·B + xₙ)`, modulo 2⁶⁴. For a word, the sequence is its
//! code points in lower case, and B is [`WORD_BASE`]. For an n-gram, it is its words' hashes, and B is [`NGRAM_BASE`].
//!
//! A polynomial can be rolled along a row, and a GPU's threads can each compute a part of it. These hashes are well
//! mixed but not cryptographic: text can be constructed to collide.

/// 2⁶⁴ divided by the golden ratio.
pub const WORD_BASE: u64 = 0x9E37_79B9_7F4A_7C15;

/// The first 64 bits of the fraction of √3.
const NGRAM_BASE: u64 = 0xBB67_AE85_84CA_A73B;

/// The finalizer of SplitMix64. It is a bijection, and each bit of its result depends on every bit of `x`.
#[inline]
pub fn mix(x: u64) -> u64 {
    let x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}

/// The hash of the n-gram whose words have these hashes.
#[inline]
pub fn ngram_hash(words: &[u64]) -> u64 {
    mix(polynomial(words))
}

/// The [`ngram_hash`] of every `n` consecutive words, in a time that does not depend on `n`. `n` must not be 0.
#[inline]
pub fn ngram_hashes(words: &[u64], n: usize) -> impl Iterator<Item = u64> {
    let (head, last_words) = words.split_at(words.len().min(n - 1));
    let first_word_factor = NGRAM_BASE.wrapping_pow(n as u32 - 1);
    let mut shared = polynomial(head);
    words.iter().zip(last_words).map(move |(&first, &last)| {
        let whole = shared.wrapping_mul(NGRAM_BASE).wrapping_add(last);
        shared = whole.wrapping_sub(first.wrapping_mul(first_word_factor));
        mix(whole)
    })
}

#[inline]
fn polynomial(words: &[u64]) -> u64 {
    words.iter().fold(0, |sum, &word| sum.wrapping_mul(NGRAM_BASE).wrapping_add(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rolling_gives_the_hash_of_each_window() {
        let words: Vec<u64> = (0..20).map(mix).collect();
        for n in 1..=22 {
            assert!(ngram_hashes(&words, n).eq(words.windows(n).map(ngram_hash)), "n = {n}");
        }
    }
}
