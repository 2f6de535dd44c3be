//! Finds the vectors of n-grams. They are not in the dictionary: each is hashed to one of a fixed number of buckets.

use bytemuck::{Pod, Zeroable};

/// The constants of the 32-bit FNV-1a hash.
pub const EMPTY_HASH: u32 = 2_166_136_261;
const FNV_PRIME: u32 = 16_777_619;

const WORD_NGRAM_MULTIPLIER: u64 = 116_049_371;

/// One step of FNV-1a. fastText takes bytes as signed, so beyond ASCII its hashes are not the standard ones.
#[inline]
pub fn hash_byte(hash: u32, byte: u8) -> u32 {
    (hash ^ byte as i8 as u32).wrapping_mul(FNV_PRIME)
}

pub fn hash(bytes: &[u8]) -> u32 {
    bytes.iter().copied().fold(EMPTY_HASH, hash_byte)
}

/// The hash of a word n-gram with one more word. That of no words is 0. A word's hash is taken as signed, too.
#[inline]
pub fn hash_word(hash: u64, word_hash: u32) -> u64 {
    hash.wrapping_mul(WORD_NGRAM_MULTIPLIER).wrapping_add(word_hash as i32 as u64)
}

/// Whether a byte of UTF-8 is a later byte of a character.
#[inline]
pub fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

pub struct Ngrams {
    /// The shortest and longest character n-grams. A `max_chars` of 0 means that there are none.
    pub min_chars: u32,
    pub max_chars: u32,
    /// The longest word n-grams. 1 means that there are none.
    pub max_words: u32,
    /// At least 1, if there are n-grams of either kind.
    pub buckets: u32,
    /// `None` unless the model is pruned.
    pub kept: Option<KeptBuckets>,
}

impl Ngrams {
    /// Appends the buckets of the character n-grams that begin with the `<` which is put before a word.
    #[inline]
    pub fn push_prefixes(&self, word: &[u8], buckets: &mut Vec<u32>) {
        self.push_extensions(hash_byte(EMPTY_HASH, b'<'), 1, word, buckets);
    }

    /// Appends the buckets of the character n-grams that begin at the start of `rest`, which runs to its word's end.
    #[inline]
    pub fn push_from(&self, rest: &[u8], buckets: &mut Vec<u32>) {
        self.push_extensions(EMPTY_HASH, 0, rest, buckets);
    }

    /// `hash` is that of the `chars` characters before `rest`. A `>` is put after `rest`.
    #[inline]
    fn push_extensions(&self, mut hash: u32, mut chars: u32, rest: &[u8], buckets: &mut Vec<u32>) {
        let mut at = 0;
        while chars < self.max_chars && at <= rest.len() {
            hash = hash_byte(hash, rest.get(at).copied().unwrap_or(b'>'));
            at += 1;
            while at < rest.len() && is_continuation(rest[at]) {
                hash = hash_byte(hash, rest[at]);
                at += 1;
            }
            chars += 1;
            if chars >= self.min_chars {
                buckets.push(hash % self.buckets);
            }
        }
    }
}

/// Which buckets of a pruned model still have a vector. Those vectors are stored in the order of their buckets.
pub struct KeptBuckets {
    pub groups: Vec<BucketGroup>,
}

/// 32 consecutive buckets: `BucketGroup` in hip/fasttext_ngrams.h.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct BucketGroup {
    /// A bit for each bucket that is kept.
    mask: u32,
    /// The number of kept buckets in earlier groups.
    before: u32,
}

impl KeptBuckets {
    /// Each of `kept` must be below `buckets`.
    pub fn new(buckets: u32, kept: impl Iterator<Item = u32>) -> Self {
        let mut groups = vec![BucketGroup::zeroed(); buckets.div_ceil(u32::BITS) as usize];
        kept.for_each(|bucket| groups[(bucket / u32::BITS) as usize].mask |= 1 << (bucket % u32::BITS));
        let mut before = 0;
        for group in &mut groups {
            group.before = before;
            before += group.mask.count_ones();
        }
        Self { groups }
    }

    /// Replaces each bucket by its row among the n-grams' vectors, and removes those that have none.
    #[inline(always)]
    pub fn replace_by_rows(&self, buckets: &mut Vec<u32>) {
        // Whether a bucket is kept cannot be predicted, so this loop has no branch on it.
        let mut rows = 0;
        for index in 0..buckets.len() {
            let (group, bit) = (self.groups[(buckets[index] / u32::BITS) as usize], buckets[index] % u32::BITS);
            buckets[rows] = group.before + (group.mask & ((1 << bit) - 1)).count_ones();
            rows += (group.mask >> bit & 1) as usize;
        }
        buckets.truncate(rows);
    }
}
