// Cuts text into pieces with a table-driven automaton, which src/tokenizer/gpu/automaton.rs builds from the pattern.
//
// A thread starts on its span of 32 bytes without knowing the state. The table has states for that too: they make no
// cuts, and lead to a known state within a few characters. Until then, the previous thread continues into the span.
#include "tokenize.h"

// A table entry is the offset of the next state's row, above a byte of actions. A mark is a saved position, at which a
// later step may cut. The bits for the first mark are followed by those for the others.
constexpr int MARKS = 3, ACTION_BITS = 8;
constexpr u32 CUT_HERE = 1, CUT_MARK = 2, SET_MARK = CUT_MARK << MARKS;
constexpr u32 CLASS_CONTINUATION = 0, CLASS_ADDED = 1;
constexpr u32 UNKNOWN_STATE = 0;
constexpr u32 LAST_CHARACTER = 0x10FFFF;

struct Automaton {
    const u8* classes;  // by code point
    const u32* table;
    u32 first_known;    // the states from here on are known
    u32 at_row_start;   // a column is a class, plus this at a row's start
};

DEVICE u32 class_of(const Automaton& automaton, u32 word) {
    const u32 byte = word & 0xFF;
    if (is_continuation(byte)) return CLASS_CONTINUATION;
    // The bytes after the text's end are arbitrary.
    return automaton.classes[byte < 0x80 ? byte : smaller(decode_multibyte(word), LAST_CHARACTER)];
}

// Continues from the end of a span, until the thread that owns the position has learned the state.
DEVICE void continue_past_span(const Text& text, const Automaton& automaton, const Tokens& tokens, u32* cuts, u32 from,
                               u32 state, u32 (&marks)[MARKS]) {
    u32 owner_state = UNKNOWN_STATE;
    for (u32 at = from; at <= text.len && owner_state < automaton.first_known; at++) {
        if (at % 32 == 0) owner_state = UNKNOWN_STATE;
        if (at - from == MAX_WALK_BYTES) return leave_to_host(text, at - 1);

        u32 column = is_added(tokens, at) ? CLASS_ADDED : class_of(automaton, load_word(text.bytes, at));
        if (bit_at(text.row_starts, at)) column += automaton.at_row_start;
        if (column == CLASS_CONTINUATION) continue;

        const u32 entry = automaton.table[state + column];
        owner_state = automaton.table[owner_state + column] >> ACTION_BITS;
        state = entry >> ACTION_BITS;
        if (entry & CUT_HERE) set_bit(cuts, at);
#pragma unroll
        for (int mark = 0; mark < MARKS; mark++) {
            if (entry & CUT_MARK << mark) set_bit(cuts, marks[mark]);
            if (entry & SET_MARK << mark) marks[mark] = at;
        }
    }
}

// Sets the bit of each piece's first byte in `cuts`, and that of the text's end. Adjacent added tokens are one piece.
KERNEL(256) split(Text text, Automaton automaton, Tokens tokens, u32* cuts) {
    const u32 index = thread_index(), start = index * 32;
    if (start > text.len) return;
    const TextSpan span = load_span(text.bytes, index);
    const u32 row_starts = text.row_starts[index];
    const u32 added_bytes = tokens.added ? tokens.added[index] : 0;

    // A position within the span is held as a word with that one bit set.
    u32 state = UNKNOWN_STATE, marks[MARKS] = {}, found = row_starts;
#pragma unroll
    for (int i = 0; i < 32; i++) {
        const u32 here = 1u << i;
        u32 column = added_bytes & here ? CLASS_ADDED : class_of(automaton, span.word(i));
        if (row_starts & here) column += automaton.at_row_start;
        const u32 entry = automaton.table[state + column];
        state = entry >> ACTION_BITS;
        if (entry & CUT_HERE) found |= here;
#pragma unroll
        for (int mark = 0; mark < MARKS; mark++) {
            if (entry & CUT_MARK << mark) found |= marks[mark];
            if (entry & SET_MARK << mark) marks[mark] = here;
        }
    }

    const u32 left = text.len - start;
    atomicOr(&cuts[index], left < 31 ? found & ((2u << left) - 1) : found);
    if (state < automaton.first_known) return;
#pragma unroll
    for (int mark = 0; mark < MARKS; mark++) marks[mark] = start + ctz32(marks[mark]);
    continue_past_span(text, automaton, tokens, cuts, start + 32, state, marks);
}
