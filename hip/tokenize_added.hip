// Finds added tokens: the leftmost, then the longest, then on from its end.
//
// That search is sequential only within a cluster: a stretch in which some token could span every two neighbouring
// bytes. The thread that has a cluster's first candidate searches all of it.
#include "tokenize_tables.h"

// A trie value is an id, or one of these.
constexpr u32 STAYS_TEXT = 1u << 30;
constexpr u32 NEEDS_HOST = 1u << 29;

constexpr u32 FIRST_BYTE = 1, SECOND_BYTE = 2;

struct AddedTokens {
    Trie trie;
    const u8* roles;         // by byte: whether it may be a token's FIRST_BYTE, and SECOND_BYTE
    const u32* inner_pairs;  // a bit for each two bytes that are neighbours in a token, by their little-endian value
    u64 before_normalizing;  // whether the tokens are meant for the text as it was given
};

struct Search {
    const Text& text;
    const AddedTokens& added;
    const u32* walls;

    DEVICE bool is_walled(u32 at) const { return walls && bit_at(walls, at); }
    DEVICE bool may_reach(u32 at) const { return !bit_at(text.row_starts, at) && !is_walled(at); }

    DEVICE bool is_candidate(u32 at) const {
        const bool may_start = added.roles[text.bytes[at]] & FIRST_BYTE;
        return may_start && (added.roles[text.bytes[at + 1]] & SECOND_BYTE) && !is_walled(at);
    }

    // Whether `at` is in the cluster of the byte before it.
    DEVICE bool is_linked(u32 at) const {
        if (!may_reach(at)) return false;
        return bit_at(added.inner_pairs, text.bytes[at - 1] | text.bytes[at] << 8) || is_candidate(at - 1);
    }

    DEVICE bool leads_cluster(u32 candidate) const {
        for (u32 at = candidate; is_linked(at); at--) {
            if (is_candidate(at - 1)) return false;
            if (candidate - at == LONGEST_WALK) {
                leave_to_host(text, at);
                return false;
            }
        }
        return true;
    }
};

DEVICE void set_bits(u32* mask, u32 start, u32 end) {
    for (u32 at = start; at < end; at = (at | 31) + 1) {
        const u32 count = smaller(end - at, 32 - at % 32);
        atomicOr(&mask[at / 32], ~0u >> (32 - count) << (at % 32));
    }
}

DEVICE bool needs_host(const Text& text, const AddedTokens& added, u32 value, u32 at) {
    if (value == NEEDS_HOST) return true;
    return added.before_normalizing && (text.row_states[row_at(text, at)] & ROW_RECOMPOSED);
}

// Writes each token's id, its start to `cuts` and its bytes to `taken`; with a null `taken`, only looks for rows that
// need the host. `walls` is null or a mask of the bytes that earlier tokens took.
KERNEL(256) find_added(Text text, AddedTokens added, const u32* walls, Tokens tokens, u32* cuts, u32* taken) {
    const u32 index = thread_index(), start = index * 32;
    if (start >= text.len) return;
    const Chunk chunk = load_chunk(text.bytes, index);
    u32 candidates = 0, role = added.roles[chunk.byte(0)];
#pragma unroll
    for (int i = 0; i < 32; i++) {
        const u32 next_role = added.roles[chunk.byte(i + 1)];
        if ((role & FIRST_BYTE) && (next_role & SECOND_BYTE)) candidates |= 1u << i;
        role = next_role;
    }
    if (walls) candidates &= ~walls[index];
    if (text.len - start < 32) candidates &= (1u << (text.len - start)) - 1;
    candidates &= ~(candidates << 1) | text.row_starts[index];

    const Search search = {text, added, walls};
    for (; candidates != 0; candidates &= candidates - 1) {
        const u32 first = start + ctz32(candidates);
        if (!search.leads_cluster(first)) continue;
        u32 at = first;
        do {
            if (at - first >= LONGEST_WALK) return leave_to_host(text, at);
            const Match match = longest_match(added.trie, text.bytes, at, [&](u32 to) { return search.may_reach(to); });
            if (match.len != 0 && match.value != STAYS_TEXT) {
                if (needs_host(text, added, match.value, at)) {
                    leave_to_host(text, at);
                } else if (taken) {
                    store_id(tokens.ids, tokens.wide, at, match.value);
                    set_bit(cuts, at);
                    set_bits(taken, at, at + match.len);
                }
            }
            at += match.len != 0 ? match.len : 1;
        } while (search.is_linked(at));
    }
}
