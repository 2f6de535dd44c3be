// The tables that kernels look tokens up in. src/tokenizer/gpu/tables.rs builds them, with the same hashes.
#pragma once
#include "tokenize.h"

DEVICE u32 mix(u32 hash, u32 word) {
    hash = (hash ^ word) * 0x9E3779B1u;
    return hash ^ (hash >> 15);
}

DEVICE u32 hash_pair(u32 left, u32 right) { return mix(left * 0x85EBCA6Bu, right) * 0xC2B2AE35u; }

// Both hash tables probe linearly. An entry has this bit if some key had to be stored beyond it, so most misses cost
// one load.
constexpr u32 OVERFLOWED = 1u << 31;

// --- Pairs of symbols

constexpr u32 NO_SYMBOL = (1u << 21) - 1;

// A bucket holds two entries, each with 21 bits for the left symbol, the right symbol and the result. The bucket's last
// bit is OVERFLOWED.
struct PairTable {
    const uint4* buckets;
    u32 homes;  // the buckets that hashes lead to; a few more follow, so probing never wraps
    u32 unused;
};

// A lookup in progress. Starting several before finishing any overlaps their loads.
struct PairProbe {
    const uint4* position;
    uint4 bucket;
    u32 low, high;
};

DEVICE PairProbe start_probe(const PairTable& table, u32 left, u32 right) {
    const uint4* position = table.buckets + mul_hi(hash_pair(left, right), table.homes);
    return {position, *position, left | right << 21, right >> 11};
}

DEVICE u32 finish_probe(PairProbe probe) {
    while (true) {
        const uint4 bucket = probe.bucket;
        if (bucket.x == probe.low && (bucket.y & 0x3FF) == probe.high) return bucket.y >> 10;
        if (bucket.z == probe.low && (bucket.w & 0x3FF) == probe.high) return bucket.w >> 10 & NO_SYMBOL;
        if (!(bucket.w & OVERFLOWED)) return NO_SYMBOL;
        probe.bucket = *++probe.position;
    }
}

// --- Whole pieces

constexpr u32 INLINE_BYTES = 12;
constexpr u32 MAX_LOOKUP_BYTES = 512;
// The id of a piece that gives no token.
constexpr u32 SKIPPED = NO_SYMBOL;

// An entry's `w` holds OVERFLOWED, the length in 10 bits and the id in 21. The other words hold the piece's bytes, if
// it has at most 12. For a longer piece they hold the first 8 bytes, and the index of the rest in `tails`.
struct PieceTable {
    const uint4* entries;
    const u32* tails;
    u32 homes;
    u32 unused;
};

DEVICE u32 first_bytes(u32 word, int count) { return count >= 4 ? word : count <= 0 ? 0 : word & ~(~0u << 8 * count); }

DEVICE bool tail_matches(const u32* tail, const u8* bytes, u32 start, u32 len) {
    u32 difference = 0;
    for (u32 i = 8; i < len; i += 4) difference |= *tail++ ^ first_bytes(load_word(bytes, start + i), len - i);
    return difference == 0;
}

DEVICE u32 find_piece(const PieceTable& table, const u8* bytes, u32 start, u32 len) {
    u32 key[3];
    load_words(bytes, start, key);
#pragma unroll
    for (int i = 0; i < 3; i++) key[i] = first_bytes(key[i], int(len) - 4 * i);
    const bool is_inline = len <= INLINE_BYTES;
    if (!is_inline) key[2] = load_word(bytes, start + len - 4);

    const u32 hash = mix(mix(mix(len * 0x85EBCA6Bu, key[0]), key[1]), key[2]);
    for (const uint4* position = table.entries + mul_hi(hash * 0xC2B2AE35u, table.homes);; position++) {
        const uint4 entry = *position;
        if (entry.x == key[0] && entry.y == key[1] && (entry.w >> 21 & 0x3FF) == len) {
            const bool same = is_inline ? entry.z == key[2] : tail_matches(table.tails + entry.z, bytes, start, len);
            if (same) return entry.w & NO_SYMBOL;
        }
        if (!(entry.w & OVERFLOWED)) return NO_TOKEN;
    }
}

// --- Tries

// A double array: a node is (base, parent, value, unused), and its child for a byte is at base + byte. One more
// node, which is nobody's child, follows the `len` others.
struct Trie {
    const uint4* nodes;
    u32 len;
    u32 root;
};

struct Match {
    u32 value;
    u32 len;  // 0 if nothing matches
};

// The longest key that starts at `start`. It extends only over positions for which `may_reach` is true.
template <typename MayReach>
DEVICE Match longest_match(const Trie& trie, const u8* bytes, u32 start, MayReach may_reach) {
    Match best = {NO_TOKEN, 0};
    u32 node = trie.root, base = trie.nodes[node].x, at = start;
    do {
        const u32 child = base + bytes[at++];
        if (child >= trie.len) break;
        const uint4 entry = trie.nodes[child];
        if (entry.y != node) break;
        if (entry.z != NO_TOKEN) best = {entry.z, at - start};
        node = child;
        base = entry.x;
    } while (may_reach(at));
    return best;
}
