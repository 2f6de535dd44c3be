// `fasttext`: hashes n-grams, and adds their vectors. See src/fasttext/ngrams.rs.
#pragma once
#include "fasttext_sum.h"
#include "fasttext_words.h"

struct alignas(8) BucketGroup {
    u32 mask, before;
};

struct Ngrams {
    // Null unless the model is pruned.
    const BucketGroup* kept;
    // (2^64 - 1) / buckets, which saves a division.
    u64 reciprocal;
    u32 buckets, first_row;
    u32 min_chars, max_chars, max_words;
};

// `Hash` is u32 or u64.
template <class Hash> DEVICE void add_ngram(VectorSum& sum, Ngrams ngrams, Hash hash, bool has_one) {
    // The quotient is at most 1 too small, and there are fewer than 2^31 buckets.
    const u32 quotient = (u32)mul_hi(hash, (Hash)(ngrams.reciprocal >> (64 - 8 * sizeof(Hash))));
    u32 index = (u32)hash - quotient * ngrams.buckets;
    if (index >= ngrams.buckets) index -= ngrams.buckets;
    if (ngrams.kept && has_one) {
        const BucketGroup group = ngrams.kept[index / 32];
        has_one = group.mask >> index % 32 & 1;
        index = group.before + popc32(group.mask & ((1u << index % 32) - 1));
    }
    sum.add(ngrams.first_row + index, has_one);
}

// Each active lane adds the character n-grams that begin at byte `next`. With `is_prefix`, they begin with the `<` that
// is put before the word there. Returns how far the lane has read.
DEVICE u32 add_char_ngrams(VectorSum& sum, Ngrams ngrams, Text text, u32 next, bool is_prefix, bool is_active) {
    u32 hash = is_prefix ? hash_byte(EMPTY_HASH, '<') : EMPTY_HASH;
    u8 byte = byte_at(text, next);
    for (u32 chars = 1; chars <= ngrams.max_chars && wave_any(is_active); chars++) {
        const bool grows = is_active && !(is_prefix && chars == 1);
        if (grows && is_space(byte)) {
            hash = hash_byte(hash, '>');
            is_active = false;
        } else if (grows) {
            do {
                hash = hash_byte(hash, byte);
                byte = byte_at(text, ++next);
            } while (is_continuation(byte));
        }
        if (chars >= ngrams.min_chars) add_ngram(sum, ngrams, hash, grows);
    }
    return next;
}

// Each active lane adds the word n-grams that begin with its `word`. Returns how far the lane has read.
DEVICE u32 add_word_ngrams(VectorSum& sum, Ngrams ngrams, Dictionary dictionary, Text text, Word word, bool is_active) {
    u64 hash = (i64)(i32)word.hash;
    for (u32 words = 2; words <= ngrams.max_words; words++) {
        is_active = is_active && !word.ends_row;
        if (is_active) {
            do {
                u32 start = word.end;
                while (start < text.end && is_space(text.bytes[start])) start++;
                word = read_word(dictionary, text, start);
            } while (word.is_label && !word.ends_row);
            hash = hash * 116049371 + (u64)(i64)(i32)word.hash;
        }
        add_ngram(sum, ngrams, hash, is_active && !word.is_label);
    }
    return word.end;
}
