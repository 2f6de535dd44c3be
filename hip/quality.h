// What the kernels of the `quality` op share: the text and its bitmaps, the counts, and hash tables.
// src/quality/gpu/mod.rs explains the method, and the CPU code in src/quality/ defines each count.
#pragma once
#include "quality_bitmap.h"

// This byte follows each row, and is never part of UTF-8. It is whitespace and ends a line, so no word crosses rows.
constexpr u32 ROW_END = 0xFF;

// The most text that one thread walks through. A row that needs more is left to the host, and its counts are ignored.
constexpr u32 MAX_SERIAL_BYTES = 8192;

constexpr u32 NONE = ~0u;

// The classes in src/quality/chars.rs.
constexpr u32 SPACE = 1, LINE_BREAK = 2, LETTER = 4, CAPITAL = 8, SMALL = 16, DIGIT = 32, SYMBOL = 64;
constexpr u32 PUNCTUATION = 128, LEADING = 256, TRAILING = 512;

constexpr u32 ELLIPSIS = 0x2026;

struct Char {
    u32 code, len, classes;
};

struct CharTable {
    const u16* classes;
    u32 len;

    DEVICE Char at(const u8* bytes, u32 start) const {
        u32 code = bytes[start];
        if (code < 0x80) return {code, 1, classes[code]};
        if (code == ROW_END) return {0, 1, SPACE | LINE_BREAK};
        const u32 char_len = code < 0xE0 ? 2 : code < 0xF0 ? 3 : 4;
        code &= 0x7F >> char_len;
        for (u32 i = 1; i < char_len; i++) code = code << 6 | (bytes[start + i] & 0x3F);
        return {code, char_len, code < len ? classes[code] : 0u};
    }
};

DEVICE u32 char_start(const u8* bytes, u32 at) {
    while (is_continuation(bytes[at])) at--;
    return at;
}

// The rows end to end, with a bit for each byte in each bitmap. A chunk is a run of bytes that are not whitespace.
struct Text {
    const u8* bytes;
    u32 len;
    CharTable chars;
    Span* rows;    // without their ROW_END
    Bitmap solid;  // not whitespace
    Bitmap char_starts;
    Bitmap row_ends;
    Bitmap breaks;          // the last byte of each line end that Python's `splitlines` knows, and ROW_END
    Bitmap newlines;        // \n and ROW_END
    Bitmap paragraph_ends;  // each \n that is next to another, and ROW_END
    Bitmap chunk_starts;
    Bitmap unplain;  // solid, and not an ASCII letter
    Bitmap word_starts;

    DEVICE u32 row_at(u32 at) const { return row_ends.rank(at); }

    // For an empty span these give a character of no length and no class.
    DEVICE Char first(Span span) const { return span.start < span.end ? chars.at(bytes, span.start) : Char{0, 0, 0}; }
    DEVICE Char last(Span span) const {
        return span.start < span.end ? chars.at(bytes, char_start(bytes, span.end - 1)) : Char{0, 0, 0};
    }

    // Whether a span between two `breaks` is a line. No empty line follows a row's last line end.
    DEVICE bool is_line(Span span) const { return span.start < span.end || bytes[span.end] != ROW_END; }
};

// A thread's line or paragraph. The threads past the last one take that again, but do not count it.
struct Segment {
    u32 index;
    bool is_own;
    Span span;
    u32 row;

    DEVICE Segment(const Text& text, const Span* spans, u32 count)
        : index(smaller(thread_index(), count - 1)),
          is_own(thread_index() < count),
          span(spans[index]),
          row(text.row_at(span.start)) {}
};

DEVICE bool ends_with_three_dots(const u8* bytes, Span span) {
    return span.end - span.start >= 3 && (load_word(bytes, span.end - 3) & 0xFFFFFF) == '.' * 0x010101;
}

// `RowCounts` in src/quality/counts.rs.
struct Repeats {
    u32 all, repeated, repeated_chars;
};
struct Offences {
    u32 lines, earliness;
};
struct RowCounts {
    struct {
        u32 chars;
        Repeats paragraphs, lines;
    } repetition;
    struct {
        u32 words, content_words, content_chars, words_with_letters, hashes, ellipses, stop_words;
        u32 lines, bullet_lines, ellipsis_lines;
    } quality;
    struct {
        u32 lines, kept_lines, sentences;
        Offences lorem_ipsum, curly_bracket;
    } c4;
    struct {
        u32 chars, newlines, words;
        Repeats lines;
        u32 punctuated_lines, short_lines;
    } fineweb;
};

// The arrays start as zeros.
struct Results {
    RowCounts* rows;
    u32* n_grams;  // `n_gram_counts` for each row
    u32* is_for_host;
    u32 n_gram_counts;

    DEVICE u32* n_grams_of(u32 row) const { return n_grams + u64(row) * n_gram_counts; }
    DEVICE void leave_to_host(u32 row) const { atomicOr(&is_for_host[row], 1u); }
};

// Adds to the counts of the lanes' rows. They are mostly one row, and then one atomic serves the wave. Every lane of
// the wave must make one and call it, so a thread with nothing to count takes the last item's row and adds zeros.
struct RowAdder {
    bool is_one_row;

    DEVICE explicit RowAdder(u32 row) : is_one_row(wave_all(row == wave_shfl(row, 0))) {}

    DEVICE void operator()(u32& count, u32 amount) const {
        if (is_one_row) amount = wave_sum(amount);
        if (amount != 0 && (!is_one_row || lane_id() == 0)) atomicAdd(&count, amount);
    }
};

// `StringSet` in src/quality/string_set.rs.
struct StringSet {
    const u8* bytes;
    const u32* offsets;
    u32 count, max_len;

    // The index of the string, or NONE.
    DEVICE u32 find(const u8* text, u32 len) const {
        u32 low = 0, high = len <= max_len ? count : 0;
        while (low < high) {
            const u32 middle = (low + high) / 2, start = offsets[middle];
            i32 order = i32(offsets[middle + 1] - start) - i32(len);
            for (u32 i = 0; order == 0 && i < len; i++) order = i32(bytes[start + i]) - i32(text[i]);
            if (order == 0) return middle;
            if (order < 0) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        return NONE;
    }
};

// 2^64 over the golden ratio.
constexpr u64 GOLDEN = 0x9E3779B97F4A7C15ull;

// A bijection in which every bit affects every other. The constants are those of MurmurHash3's finalizer.
DEVICE u64 mix(u64 value) {
    value = (value ^ value >> 33) * 0xFF51AFD7ED558CCDull;
    value = (value ^ value >> 33) * 0xC4CEB9FE1A85EC53ull;
    return value ^ value >> 33;
}

// The first eight bytes of a span, padded with zeros.
DEVICE u64 load_eight(const u8* bytes, Span span) {
    u32 words[2];
    load_words(bytes, span.start, words);
    const u64 eight = u64(words[1]) << 32 | words[0];
    return span.end - span.start < 8 ? eight & ((1ull << 8 * (span.end - span.start)) - 1) : eight;
}

struct Inserted {
    u32 slot;
    bool is_repeat;
};

// Puts a 64-bit hash in a table that starts as zeros. The table has two slots for each item of the batch, and a row
// uses only those of its own `items`. So rows never meet, and a row's slots stay in the cache.
DEVICE Inserted insert(u64* keys, Span items, u64 key) {
    if (key == 0) key = 1;
    u32 slot = 2 * items.start + mul_hi(u32(key >> 32), 2 * (items.end - items.start));
    u64 old = atomicCAS(&keys[slot], 0ull, key);
    while (old != 0 && old != key) {
        slot = slot + 1 == 2 * items.end ? 2 * items.start : slot + 1;
        old = atomicCAS(&keys[slot], 0ull, key);
    }
    return {slot, old != 0};
}
