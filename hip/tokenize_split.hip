// Cuts text into pieces, with a table-driven automaton that knows the pattern (see gpu/automaton.rs).
//
// A thread starts on its 32 bytes without knowing the state. The table has states for that too: they cut nothing, and
// lead to a known state within a few characters. Until then, the thread before carries on.
#include "tokenize.h"

// A table entry is the offset of the next state's row, and these actions.
constexpr u32 CUT_HERE = 1, CUT_PREVIOUS = 2, CUT_MARK = 4, SET_MARK = 8;
constexpr u32 STATE_BITS = ~63u;
// A column is a class, plus this at a row's start.
constexpr u32 AT_ROW_START = 32;
constexpr u32 CLASS_CONTINUATION = 0, CLASS_ADDED = 1;
constexpr u32 UNKNOWN_STATE = 0;
constexpr u32 LAST_CHARACTER = 0x10FFFF;

struct Automaton {
    const u8* classes;  // by code point
    const u16* table;
    u32 first_known;    // the states from here on are known
    u32 unused;
};

DEVICE u32 class_of(const Automaton& automaton, u32 word) {
    const u32 byte = word & 0xFF;
    if (is_continuation(byte)) return CLASS_CONTINUATION;
    // The bytes after the text's end are arbitrary.
    return automaton.classes[byte < 0x80 ? byte : smaller(decode_multibyte(word), LAST_CHARACTER)];
}

// Goes on from a chunk's end until the thread that owns the position knows the state.
DEVICE void carry_on(const Text& text, const Automaton& automaton, const Tokens& tokens, u32* cuts, u32 from, u32 state,
                     u32 previous, u32 mark) {
    u32 owner_state = UNKNOWN_STATE;
    for (u32 at = from; at <= text.len && owner_state < automaton.first_known; at++) {
        if (at % 32 == 0) owner_state = UNKNOWN_STATE;
        if (at - from == LONGEST_WALK) return leave_to_host(text, at - 1);

        u32 column = is_added(tokens, at) ? CLASS_ADDED : class_of(automaton, load_word(text.bytes, at));
        if (bit_at(text.row_starts, at)) column |= AT_ROW_START;
        if (column == CLASS_CONTINUATION) continue;

        const u32 entry = automaton.table[state | column];
        owner_state = automaton.table[owner_state | column] & STATE_BITS;
        state = entry & STATE_BITS;
        if (entry & CUT_HERE) set_bit(cuts, at);
        if (entry & CUT_PREVIOUS) set_bit(cuts, previous);
        if (entry & CUT_MARK) set_bit(cuts, mark);
        if (entry & SET_MARK) mark = at;
        previous = at;
    }
}

// Sets the bit of each piece's first byte in `cuts`, and that of the text's end. A run of added tokens is one piece.
KERNEL(256) split(Text text, Automaton automaton, Tokens tokens, u32* cuts) {
    const u32 index = thread_index(), start = index * 32;
    if (start > text.len) return;
    const Chunk chunk = load_chunk(text.bytes, index);
    const u32 row_starts = text.row_starts[index];
    const u32 added_bytes = tokens.added ? tokens.added[index] : 0;

    // Positions within the chunk are single bits.
    u32 state = UNKNOWN_STATE, previous = 0, mark = 0, found = row_starts;
#pragma unroll
    for (int i = 0; i < 32; i++) {
        const u32 here = 1u << i;
        u32 column = added_bytes & here ? CLASS_ADDED : class_of(automaton, chunk.word(i));
        if (row_starts & here) column |= AT_ROW_START;
        const u32 entry = automaton.table[state | column];
        state = entry & STATE_BITS;
        if (entry & CUT_HERE) found |= here;
        if (entry & CUT_PREVIOUS) found |= previous;
        if (entry & CUT_MARK) found |= mark;
        if (entry & SET_MARK) mark = here;
        if (column != CLASS_CONTINUATION) previous = here;
    }

    const u32 left = text.len - start;
    atomicOr(&cuts[index], left < 31 ? found & ((2u << left) - 1) : found);
    if (state < automaton.first_known) return;
    carry_on(text, automaton, tokens, cuts, start + 32, state, start + ctz32(previous), start + ctz32(mark));
}
