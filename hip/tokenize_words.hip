// Cuts SentencePiece text, in which each `▁` has become a space, into pieces.
//
// For BPE, the text is also cut between any two characters that no merge puts side by side. That keeps pieces short in
// scripts with no spaces, and still lets a token span words.
#include "tokenize_tables.h"

// The mask of joined pairs has a bit for each two ASCII characters. Other pairs share the later bits by their hash, and
// a collision only costs a cut.
constexpr u32 ASCII_PAIRS = 1u << 14, HASHED_PAIRS = 1u << 22;

constexpr u32 CUTS_BEFORE_SPACES = 1;
// These drop a space before another, and one at a segment's end. They come only with CUTS_BEFORE_SPACES.
constexpr u32 DROPS_REPEATED_SPACES = 2, DROPS_LAST_SPACE = 4;

struct WordRules {
    const u32* joined_pairs;  // null if every pair is joined
    u32 flags;
    u32 unused;
};

DEVICE u32 pair_index(u32 left, u32 right) {
    return (left | right) < 0x80 ? left << 7 | right : ASCII_PAIRS + mul_hi(hash_pair(left, right), HASHED_PAIRS);
}

// A bit for each character of the span that is not joined to the one before it.
DEVICE u32 unjoined(const u32* joined_pairs, const u8* bytes, u32 start, const TextSpan& span) {
    u32 previous = start == 0 ? 0 : decode(load_word(bytes, character_before(bytes, start))), found = 0;
#pragma unroll
    for (int i = 0; i < 32; i++) {
        const bool is_start = !is_continuation(span.byte(i));
        const u32 code = decode(span.word(i));
        if (is_start && !bit_at(joined_pairs, pair_index(previous, code))) found |= 1u << i;
        if (is_start) previous = code;
    }
    return found;
}

// Writes two masks. `cuts` has each piece's first byte, and the text's end. `taken` has the bytes that the model must
// not see: those of added tokens, and the dropped spaces.
KERNEL(256) cut_words(Text text, WordRules rules, Tokens tokens, u32* cuts, u32* taken) {
    const u32 index = thread_index(), start = index * 32;
    if (start > text.len) return;
    const TextSpan span = load_span(text.bytes, index);
    const u32 left = text.len - start;
    const u32 added = tokens.added ? tokens.added[index] : 0;
    const u32 segment_ends = text.row_starts[index] | added;
    u32 spaces = 0;
#pragma unroll
    for (int i = 0; i < 32; i++) spaces |= u32(span.byte(i) == ' ') << i;

    u32 found = segment_ends | added << 1 | u32(start != 0 && is_added(tokens, start - 1));
    if (rules.flags & CUTS_BEFORE_SPACES) found |= spaces;
    if (rules.joined_pairs) found |= unjoined(rules.joined_pairs, text.bytes, start, span);
    cuts[index] = left < 31 ? found & ((2u << left) - 1) : found;

    const bool span_ends_segment = left >= 32 && (bit_at(text.row_starts, start + 32) || is_added(tokens, start + 32));
    const u32 before_end = segment_ends >> 1 | u32(span_ends_segment) << 31;
    const u32 before_space = spaces >> 1 | u32(span.byte(32) == ' ') << 31;
    u32 dropped = 0;
    if (rules.flags & DROPS_REPEATED_SPACES) dropped |= before_space & ~before_end;
    if (rules.flags & DROPS_LAST_SPACE) dropped |= before_end;
    taken[index] = added | (spaces & dropped);
}
