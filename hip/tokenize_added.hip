// Finds added tokens. The leftmost match wins, then the longest, and the search resumes at its end.
//
// That search is sequential only within a cluster: a range of text in which every two neighbouring bytes could belong
// to one token. The thread that has a cluster's first candidate searches the whole cluster.
#include "tokenize_tables.h"

// A value in the trie is either an id with LSTRIP and RSTRIP as flags, or just NEEDS_HOST or DISABLED.
constexpr u32 LSTRIP = 1u << 27, RSTRIP = 1u << 28, NEEDS_HOST = 1u << 29, DISABLED = 1u << 30;

constexpr u32 FIRST_BYTE = 1, SECOND_BYTE = 2;

struct AddedTokens {
    Trie trie;
    const u8* roles;         // by byte: whether it may be a token's FIRST_BYTE, and SECOND_BYTE
    const u32* inner_pairs;  // a bit for each two bytes that are neighbours in a token, by their little-endian value
};

// Unicode's White_Space.
DEVICE bool is_whitespace(u32 c) {
    if (c < 0x2000) return c == ' ' || (c >= '\t' && c <= '\r') || c == 0x85 || c == 0xA0 || c == 0x1680;
    return c <= 0x200A || c == 0x2028 || c == 0x2029 || c == 0x202F || c == 0x205F || c == 0x3000;
}

struct Search {
    const Text& text;
    const AddedTokens& added;
    const u32* taken;

    DEVICE bool is_taken(u32 at) const { return taken && bit_at(taken, at); }
    DEVICE bool may_reach(u32 at) const { return !bit_at(text.row_starts, at) && !is_taken(at); }

    DEVICE bool is_candidate(u32 at) const {
        const bool may_start = added.roles[text.bytes[at]] & FIRST_BYTE;
        return may_start && (added.roles[text.bytes[at + 1]] & SECOND_BYTE) && !is_taken(at);
    }

    // Whether `at` is in the cluster of the byte before it.
    DEVICE bool continues_cluster(u32 at) const {
        if (!may_reach(at)) return false;
        return bit_at(added.inner_pairs, text.bytes[at - 1] | text.bytes[at] << 8) || is_candidate(at - 1);
    }

    DEVICE bool starts_cluster(u32 candidate) const {
        for (u32 at = candidate; continues_cluster(at); at--) {
            if (is_candidate(at - 1)) return false;
            if (candidate - at == MAX_WALK_BYTES) {
                leave_to_host(text, at);
                return false;
            }
        }
        return true;
    }

    DEVICE bool has_whitespace(u32 at) const { return !is_taken(at) && is_whitespace(decode(load_word(text.bytes, at))); }

    // This function and the next stop after MAX_WALK_BYTES.
    DEVICE u32 start_of_whitespace(u32 end) const {
        u32 start = end;
        while (end - start < MAX_WALK_BYTES && !bit_at(text.row_starts, start)) {
            const u32 before = character_before(text.bytes, start);
            if (!has_whitespace(before)) break;
            start = before;
        }
        return start;
    }

    DEVICE u32 end_of_whitespace(u32 start) const {
        u32 end = start;
        while (end - start < MAX_WALK_BYTES && may_reach(end) && has_whitespace(end)) end += utf8_length(text.bytes[end]);
        return end;
    }
};

DEVICE void set_bits(u32* mask, u32 start, u32 end) {
    for (u32 at = start; at < end; at = (at | 31) + 1) {
        const u32 count = smaller(end - at, 32 - at % 32);
        atomicOr(&mask[at / 32], ~0u >> (32 - count) << (at % 32));
    }
}

DEVICE void put_added_token(const Search& search, const Tokens& tokens, u32 at, Match match) {
    const u32 start = match.value & LSTRIP ? search.start_of_whitespace(at) : at;
    const u32 end = match.value & RSTRIP ? search.end_of_whitespace(at + match.len) : at + match.len;
    if (match.value == NEEDS_HOST || end - start >= MAX_WALK_BYTES) return leave_to_host(search.text, at);
    put_token(tokens, at, match.value % LSTRIP);
    set_bits(tokens.added, start, end);
}

// A bit for each byte of the span at which a token may start, to judge by two bytes.
DEVICE u32 find_candidates(const Text& text, const AddedTokens& added, u32 index) {
    const TextSpan span = load_span(text.bytes, index);
    u32 candidates = 0, role = added.roles[span.byte(0)];
#pragma unroll
    for (int i = 0; i < 32; i++) {
        const u32 next_role = added.roles[span.byte(i + 1)];
        if ((role & FIRST_BYTE) && (next_role & SECOND_BYTE)) candidates |= 1u << i;
        role = next_role;
    }
    const u32 left = text.len - index * 32;
    return left < 32 ? candidates & ((1u << left) - 1) : candidates;
}

// Sets the bit in `rows` of each row that has one of the tokens. Overlaps do not matter, so it needs no clusters.
KERNEL(256) find_special_text(Text text, AddedTokens special, u32* rows) {
    const u32 index = thread_index(), start = index * 32;
    if (start >= text.len) return;
    const auto is_in_row = [&](u32 to) { return !bit_at(text.row_starts, to); };
    for (u32 candidates = find_candidates(text, special, index); candidates != 0; candidates &= candidates - 1) {
        const u32 at = start + ctz32(candidates);
        if (longest_match(special.trie, text.bytes, at, is_in_row).len != 0) set_bit(rows, row_at(text, at));
    }
}

// `taken` is null, or a mask of the bytes of the added tokens that an earlier search found.
KERNEL(256) find_added(Text text, AddedTokens added, const u32* taken, Tokens tokens) {
    const u32 index = thread_index(), start = index * 32;
    if (start >= text.len) return;
    u32 candidates = find_candidates(text, added, index);
    if (taken) candidates &= ~taken[index];
    candidates &= ~(candidates << 1) | text.row_starts[index];

    const Search search = {text, added, taken};
    for (; candidates != 0; candidates &= candidates - 1) {
        const u32 first = start + ctz32(candidates);
        if (!search.starts_cluster(first)) continue;
        u32 at = first;
        do {
            if (at - first >= MAX_WALK_BYTES) return leave_to_host(text, at);
            const Match match = longest_match(added.trie, text.bytes, at, [&](u32 to) { return search.may_reach(to); });
            if (match.len != 0 && match.value != DISABLED) put_added_token(search, tokens, at, match);
            at += match.len != 0 ? match.len : 1;
        } while (search.continues_cluster(at));
    }
}
