// Rewrites text for the tokenizers that normalize it or put a space before each row: measure, scan, then write.
//
// The unit of rewriting is a character with the marks that join it. A thread has the units that start in its 32 bytes.
#include "tokenize_tables.h"

// A rule's `x` is where its expansion starts. Its `y` has the expansion's length, the character's combining class in
// the next byte, and these.
constexpr u32 EXPANDS = 1u << 16;
constexpr u32 CHANGES_ALONE = 1u << 17;
constexpr u32 JOINS_PREVIOUS = 1u << 18;
constexpr u32 NOT_BY_TABLE = 1u << 19;

// The first byte of U+0300: no character before that joins another.
constexpr u32 FIRST_JOINING_LEAD = 0xCC;
constexpr u32 LONGEST_UNIT = 32;
constexpr u32 PREFIX_NEVER = 0, PREFIX_ALWAYS = 2;

struct Rules {
    const uint2* by_character;  // the last stands for all later characters
    const u32* expansions;
    PairTable compositions;
    u32 last;
    u32 composes;  // whether this is NFC
    u32 keeps_ascii;
    u32 prefix;    // never, unless the row starts with a space, or always
};

struct Character {
    u32 code, len;
    uint2 rule;
};

DEVICE uint2 rule_for(const Rules& rules, u32 code) { return rules.by_character[smaller(code, rules.last)]; }

DEVICE Character read_character(const Text& text, const Rules& rules, u32 at) {
    const u32 word = load_word(text.bytes, at), lead = word & 0xFF;
    const u32 code = lead < 0x80 ? lead : decode_multibyte(word);
    return {code, utf8_length(lead), rule_for(rules, code)};
}

DEVICE u32 expanded_length(const Character& c) { return c.rule.y & EXPANDS ? c.rule.y & 0xFF : 1; }

DEVICE u32 expanded(const Rules& rules, const Character& c, u32 i) {
    return c.rule.y & EXPANDS ? rules.expansions[c.rule.x + i] : c.code;
}

DEVICE bool joins_previous(const Text& text, const Rules& rules, u32 at) {
    if (!rules.composes || text.bytes[at] < FIRST_JOINING_LEAD || bit_at(text.row_starts, at)) return false;
    return read_character(text, rules, at).rule.y & JOINS_PREVIOUS;
}

// Counts the bytes of the new text, and writes them unless `bytes` is null.
struct Output {
    u8* bytes;
    u32 len;
    bool changed;

    DEVICE void push(u32 code) {
        const u32 count = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
        if (bytes) {
            for (u32 i = count - 1; i > 0; i--, code >>= 6) bytes[len + i] = u8(0x80 | (code & 0x3F));
            bytes[len] = u8(count == 1 ? code : 0xF00 >> count | code);
        }
        len += count;
    }
};

// A decomposed unit. Each part is a combining class over 24 bits of character.
struct Unit {
    u32 parts[LONGEST_UNIT];
    u32 len;

    DEVICE void insert_in_order(u32 code, u32 combining) {
        u32 place = len++;
        for (; combining != 0 && place > 0 && parts[place - 1] >> 24 > combining; place--) parts[place] = parts[place - 1];
        parts[place] = combining << 24 | code;
    }

    DEVICE void compose(const PairTable& compositions) {
        u32 kept = 0, starter = LONGEST_UNIT;
        for (u32 i = 0; i < len; i++) {
            const u32 part = parts[i];
            if (starter != LONGEST_UNIT && (starter == kept - 1 || parts[kept - 1] >> 24 < part >> 24)) {
                const u32 composed = finish_probe(start_probe(compositions, parts[starter], part & 0xFFFFFF));
                if (composed != NO_SYMBOL) {
                    parts[starter] = composed;
                    continue;
                }
            }
            if (part >> 24 == 0) starter = kept;
            parts[kept++] = part;
        }
        len = kept;
    }
};

// Puts the unit at `start` into NFC, and returns its end.
DEVICE u32 recompose(const Text& text, const Rules& rules, u32 start, Output& output) {
    Unit unit;
    unit.len = 0;
    u32 end = start;
    do {
        const Character c = read_character(text, rules, end);
        if (unit.len + expanded_length(c) > LONGEST_UNIT) {
            leave_to_host(text, start);
            output.changed = true;
            return end;
        }
        for (u32 i = 0; i < expanded_length(c); i++) {
            const u32 code = expanded(rules, c, i);
            unit.insert_in_order(code, rule_for(rules, code).y >> 8 & 0xFF);
        }
        end += c.len;
    } while (joins_previous(text, rules, end));
    unit.compose(rules.compositions);

    u32 same_to = start;
    bool same = true;
    for (u32 i = 0; i < unit.len; i++) {
        const u32 code = unit.parts[i] & 0xFFFFFF;
        output.push(code);
        same = same && same_to < end;
        if (same) {
            const Character given = read_character(text, rules, same_to);
            same = given.code == code;
            same_to += given.len;
        }
    }
    if (!same || same_to != end) {
        output.changed = true;
        atomicOr(&text.row_states[row_at(text, start)], ROW_RECOMPOSED);
    }
    return end;
}

// The first unit that starts in from..to, or `to` if none does.
DEVICE u32 first_unit(const Text& text, const Rules& rules, u32 from, u32 to) {
    while (from < to && (is_continuation(text.bytes[from]) || joins_previous(text, rules, from))) from++;
    return from;
}

// Rewrites the units that start in at..to. One starts at `at`.
DEVICE void rewrite_units(const Text& text, const Rules& rules, u32 at, u32 to, Output& output) {
    while (at < to) {
        const Character c = read_character(text, rules, at);
        if (rules.prefix != PREFIX_NEVER && bit_at(text.row_starts, at)) {
            if (rules.prefix == PREFIX_ALWAYS || expanded(rules, c, 0) != ' ') {
                output.push(' ');
                output.changed = true;
            }
        }
        const bool changes = c.rule.y & CHANGES_ALONE;
        if (rules.composes && (changes || joins_previous(text, rules, at + c.len))) {
            // Marks are left only after a unit that was too long.
            at = first_unit(text, rules, recompose(text, rules, at, output), to);
            continue;
        }
        if (c.rule.y & NOT_BY_TABLE) leave_to_host(text, at);
        if (changes) {
            for (u32 i = 0; i < expanded_length(c); i++) output.push(expanded(rules, c, i));
            output.changed = true;
        } else {
            output.push(c.code);
        }
        at += c.len;
    }
}

DEVICE bool is_plain(const Text& text, const Rules& rules, u32 index) {
    if (!rules.keeps_ascii || (rules.prefix != PREFIX_NEVER && text.row_starts[index] != 0)) return false;
    const Chunk chunk = load_chunk(text.bytes, index);
    u32 all = chunk.byte(32);
#pragma unroll
    for (int i = 0; i < 8; i++) all |= chunk.words[i];
    return (all & 0x80808080u) == 0;
}

// A chunk's measure is the length of its new text, where its first unit starts, and whether anything changes.
constexpr u32 MEASURE_LEN = 0xFFFF, MEASURE_CHANGED = 1u << 31;

// `block_lens` has a place for each block, one for their sum, and one that is set if anything changes.
KERNEL(256) measure_rewrite(Text text, Rules rules, u32* measures, u32* block_lens) {
    const u32 index = thread_index(), start = index * 32;
    Output output = {nullptr, 0, false};
    u32 first = start;
    if (start < text.len) {
        const u32 end = smaller(start + 32, text.len);
        if (is_plain(text, rules, index)) {
            output.len = end - start;
        } else {
            first = first_unit(text, rules, start, end);
            rewrite_units(text, rules, first, end, output);
        }
    }
    measures[index] = output.len | (first - start) << 16 | (output.changed ? MEASURE_CHANGED : 0);

    // A chunk makes under 1,024 bytes, so the changed chunks can be counted above the lengths.
    u32 sums;
    block_exclusive_sum<256>(output.len | u32(output.changed) << 20, &sums);
    if (threadIdx.x == 0) {
        block_lens[blockIdx.x] = sums & 0xFFFFF;
        if (sums >> 20 != 0) atomicOr(&block_lens[gridDim.x + 1], 1u);
    }
}

// Writes the new text, and replaces each chunk's measure by its place in it.
KERNEL(256) write_rewrite(Text text, Rules rules, u32* measures, const u32* block_starts, u8* rewritten) {
    const u32 index = thread_index(), measure = measures[index];
    const u32 len = measure & MEASURE_LEN, first = index * 32 + (measure >> 16 & 0xFF);
    u32 block_len;
    const u32 place = block_starts[blockIdx.x] + block_exclusive_sum<256>(len, &block_len);
    measures[index] = place;

    if (!wave_any(measure & MEASURE_CHANGED)) {
        const u32 from = wave_min(len != 0 ? first : ~0u), to = wave_shfl(place, 0), count = wave_sum(len);
#pragma unroll 8
        for (u32 i = lane_id(); i < count; i += WAVE) rewritten[to + i] = text.bytes[from + i];
    } else if (len != 0) {
        Output output = {rewritten + place, 0, false};
        rewrite_units(text, rules, first, smaller(index * 32 + 32, text.len), output);
    }
}

KERNEL(256) move_rows(Text text, Rules rules, const u32* places, u32* offsets) {
    const u32 row = thread_index();
    if (row > text.rows) return;
    const u32 start = text.offsets[row];
    Output before = {nullptr, places[start / 32], false};
    rewrite_units(text, rules, first_unit(text, rules, start & ~31u, start), start, before);
    offsets[row] = before.len;
}
