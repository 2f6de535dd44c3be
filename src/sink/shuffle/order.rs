//! The shuffled order: rows go by increasing key. It is documented in `docs/training-sets.md`, and must never change.

use twox_hash::XxHash3_64;

/// The keys of one input file's rows.
#[derive(Clone, Copy)]
pub struct Order(u64);

impl Order {
    pub fn new(seed: u64, source_file: &str) -> Self {
        Self(XxHash3_64::oneshot_with_seed(seed, source_file.as_bytes()))
    }

    /// The keys of the packed rows of one file, which must not repeat those of its documents.
    pub fn of_packed_rows(seed: u64, file: &str) -> Self {
        Self::new(!seed, file)
    }

    /// The key is output number `row` of SplitMix64. That function is a bijection, so no two rows have the same key.
    pub fn key(self, row: u64) -> u64 {
        let state = self.0.wrapping_add((row + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let mixed = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// The key of one copy of a row in a global shuffle. SplitMix64 would not do, since all its streams are stretches
    /// of one sequence, and those of two files could overlap.
    pub fn global_key(self, row: u64, copy: u64) -> u64 {
        XxHash3_64::oneshot_with_seed(self.0, [row, copy].map(u64::to_le_bytes).as_flattened())
    }

    /// A mix takes an input's rows by increasing sampling key, which says nothing about their place in the output.
    pub fn sampling_key(self, row: u64) -> u64 {
        self.global_key(row, u64::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_the_published_stream_of_splitmix64() {
        let keys = [0, 1, 2].map(|row| Order(1_234_567).key(row));
        assert_eq!(keys, [6_457_827_717_110_365_317, 3_203_168_211_198_807_973, 9_817_491_932_198_370_423]);
    }
}
