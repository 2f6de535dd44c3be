// What the tokenizer's kernels share. The structs mirror those of src/tokenizer/gpu/.
//
// A mask has one bit for each byte of the text, 32 to a word, and zeroed words after its end.
#pragma once
#include "utf8.h"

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
