// Looks a batch's words up in the n-grams of the benchmarks. src/stages/text/decontaminate/index.rs builds the index,
// and describes it.
#include "ngrams.h"

constexpr u64 EMPTY = 0;
constexpr u32 NO_MATCH = 0xFFFFFFFFu;

struct Index {
    const u64* words;
    const u64* filter;
    const u64* slots;
    const u8* lengths;  // those that n-grams have, from the shortest up
    u64 filter_len;
    u64 slot_count;
    u32 length_count;
    u32 shortest;
};

DEVICE bool may_start_ngram(const Index& index, u64 hash) {
    const auto bit = [&](u32 shift) { return 1ull << (hash >> shift & 63); };
    const u64 bits = bit(0) | bit(6) | bit(12) | bit(18);
    return (index.filter[mul_hi(hash, index.filter_len)] & bits) == bits;
}

DEVICE bool are_equal(const u64* a, const u64* b, u32 len) {
    u64 difference = 0;
    for (u32 i = 0; i < len; i++) difference |= a[i] ^ b[i];
    return difference == 0;
}

// The first position in the benchmarks of the n-gram of `len` words.
DEVICE u32 find(const Index& index, const u64* ngram, u32 len) {
    const u64 hash = ngram_hash(ngram, len);
    const u32 tag = u32(hash) << 8 | len;
    for (u64 at = mul_hi(hash, index.slot_count);; at = at + 1 == index.slot_count ? 0 : at + 1) {
        const u64 slot = index.slots[at];
        if (slot == EMPTY) return NO_MATCH;
        if (u32(slot >> 32) == tag && are_equal(index.words + u32(slot), ngram, len)) return u32(slot);
    }
}

// Lowers each row's entry of `first_matches` to the first position in the benchmarks of an n-gram that the row has. A
// thread takes the n-grams that start at one word.
KERNEL(256) match_ngrams(Words words, Index index, u32* first_matches) {
    const u32 word = thread_index();
    if (word + index.shortest > words.count) return;
    // The filter stops nearly every thread, so only the others need to find where their row ends.
    if (!may_start_ngram(index, ngram_hash(words.hashes + word, index.shortest))) return;
    const u32 row = row_of_word(words, word), words_left = words.offsets[row + 1] - word;
    u32 first = NO_MATCH;
    for (u32 i = 0; i < index.length_count && index.lengths[i] <= words_left; i++) {
        first = smaller(first, find(index, words.hashes + word, index.lengths[i]));
    }
    if (first != NO_MATCH) atomicMin(&first_matches[row], first);
}
