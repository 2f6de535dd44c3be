// What the tokenizer's kernels share. The structs mirror those of src/tokenizer/gpu/.
//
// A mask has one bit for each byte of the text, 32 to a word, and zeroed words after its end.
#pragma once
#include "common.h"

// The high bit of a row's state says that the row is left to the host. `find_first_tokens` sets the other bits to the
// index of the row's first token.
constexpr u32 ROW_FOR_HOST = 1u << 31;
constexpr u32 ROW_FIRST_TOKEN = ROW_FOR_HOST - 1;

constexpr u32 NO_TOKEN = 0xFFFFFFFFu;

// A thread that would have to walk further than this through the text leaves the row to the host instead.
constexpr u32 MAX_WALK_BYTES = 4096;

struct Text {
    const u8* bytes;     // UTF-8 on a 16-byte boundary, with 64 readable bytes after its end
    const u32* offsets;  // rows + 1
    u32* row_starts;     // a mask, in which the text's end counts as a start
    u32* row_states;     // rows + 1
    u32 len;
    u32 rows;
};

// A token's id lies at the position of its first byte, so no kernel needs to know how many tokens come before.
struct Tokens {
    void* ids;
    u32* starts;  // a mask
    u32* added;   // null, or a mask of the bytes that added tokens take
    u64 wide;     // whether ids have 32 bits or 16
};

DEVICE bool bit_at(const u32* mask, u32 at) { return (mask[at / 32] >> (at % 32)) & 1; }

DEVICE void set_bit(u32* mask, u32 at) { atomicOr(&mask[at / 32], 1u << (at % 32)); }

// The first set bit at or after `from`, or a value of at least `limit` if there is none before `limit`.
DEVICE u32 next_bit(const u32* mask, u32 from, u32 limit) {
    u32 word = from / 32;
    u32 bits = mask[word] & (~0u << (from % 32));
    while (bits == 0) {
        if (++word * 32 >= limit) return limit;
        bits = mask[word];
    }
    return word * 32 + ctz32(bits);
}

DEVICE void store_id(void* ids, bool wide, u32 at, u32 id) {
    if (wide) {
        static_cast<u32*>(ids)[at] = id;
    } else {
        static_cast<u16*>(ids)[at] = u16(id);
    }
}

DEVICE void put_token(const Tokens& tokens, u32 at, u32 id) {
    store_id(tokens.ids, tokens.wide, at, id);
    set_bit(tokens.starts, at);
}

DEVICE u32 load_id(const Tokens& tokens, u32 at) {
    return tokens.wide ? static_cast<const u32*>(tokens.ids)[at] : static_cast<const u16*>(tokens.ids)[at];
}

DEVICE bool is_added(const Tokens& tokens, u32 at) { return tokens.added && bit_at(tokens.added, at); }

DEVICE u32 row_at(const Text& text, u32 at) { return last_at_most(text.rows, at, [&](u32 row) { return text.offsets[row]; }); }

DEVICE void leave_to_host(const Text& text, u32 at) { atomicOr(&text.row_states[row_at(text, at)], ROW_FOR_HOST); }

// One thread's span of the text: the 32 bytes that one word of a mask covers, and the next four.
struct TextSpan {
    u32 words[9];

    DEVICE u32 byte(int i) const { return (words[i / 4] >> (i % 4 * 8)) & 0xFF; }
    DEVICE u32 word(int i) const { return funnel_right(words[i / 4], words[i / 4 + 1], i % 4 * 8); }
};

DEVICE TextSpan load_span(const u8* bytes, u32 index) {
    const uint4* quads = reinterpret_cast<const uint4*>(bytes) + 2 * index;
    const uint4 a = quads[0], b = quads[1];
    return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w, reinterpret_cast<const u32*>(quads)[8]}};
}

DEVICE u32 utf8_length(u32 lead) { return lead < 0x80 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4; }

// The start of the character that has the byte before `at`.
DEVICE u32 character_before(const u8* bytes, u32 at) {
    do at--;
    while (is_continuation(bytes[at]));
    return at;
}

// The character of two bytes or more that `word` starts with.
DEVICE u32 decode_multibyte(u32 word) {
    const u32 lead = word & 0xFF;
    const u32 two = (lead & 0x1F) << 6 | (word >> 8 & 0x3F);
    if (lead < 0xE0) return two;
    const u32 three = two << 6 | (word >> 16 & 0x3F);
    if (lead < 0xF0) return three;
    return (three << 6 | (word >> 24 & 0x3F)) & 0x1FFFFF;
}

// The character that `word` starts with.
DEVICE u32 decode(u32 word) { return (word & 0x80) == 0 ? word & 0x7F : decode_multibyte(word); }
