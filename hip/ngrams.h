// The hashes of words and of n-grams, as src/ngrams/hash.rs defines them.
#pragma once
#include "common.h"

constexpr u64 WORD_BASE = 0x9E3779B97F4A7C15ull;
constexpr u64 NGRAM_BASE = 0xBB67AE8584CAA73Bull;

// The hashes of a batch's words, row after row: `DeviceWords` in src/ngrams/device.rs.
struct Words {
    const u64* hashes;
    const u32* offsets;  // rows + 1
    u32 rows;
    u32 count;
};

DEVICE u32 row_of_word(const Words& words, u32 word) {
    return last_at_most(words.rows, word, [&](u32 row) { return words.offsets[row]; });
}

DEVICE u64 mix(u64 x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9ull;
    x = (x ^ x >> 27) * 0x94D049BB133111EBull;
    return x ^ x >> 31;
}

// The hash of the n-gram whose words have these hashes.
DEVICE u64 ngram_hash(const u64* words, u32 n) {
    u64 sum = 0;
    for (u32 i = 0; i < n; i++) sum = sum * NGRAM_BASE + words[i];
    return mix(sum);
}
