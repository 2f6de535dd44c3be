// Rewrites text for the tokenizers that normalize it or put a space before it. The passes are measure, scan and write.
//
// A thread handles the units that start in its span of 32 bytes. An added token that was already found is a unit too:
// it shrinks to one byte, which keeps its id.
#include "tokenize_rules.h"

// Counts the bytes of the new text, and writes them unless `bytes` is null.
struct Output {
    u32 len;
    u8* bytes;
    const Tokens* tokens;
    u32 origin;  // the position of `bytes` in the new text
    bool changed;

    DEVICE void push_added(u32 id) {
        if (bytes) {
            put_token(*tokens, origin + len, id);
            set_bit(tokens->added, origin + len);
        }
        push(0);
    }

    DEVICE void push(u32 code) {
        const u32 count = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
        if (bytes) {
            for (u32 i = count - 1; i > 0; i--, code >>= 6) bytes[len + i] = u8(0x80 | (code & 0x3F));
            bytes[len] = u8(count == 1 ? code : 0xF00 >> count | code);
        }
        len += count;
    }
};

constexpr u32 MAX_UNIT_CHARS = 32;

// A decomposed unit. Each entry has a combining class in its high byte, and a character in its low 24 bits.
struct Unit {
    u32 chars[MAX_UNIT_CHARS];
    u32 len;

    DEVICE void insert_in_order(u32 code, u32 combining) {
        u32 position = len++;
        for (; combining != 0 && position > 0 && chars[position - 1] >> 24 > combining; position--) chars[position] = chars[position - 1];
        chars[position] = combining << 24 | code;
    }

    DEVICE void compose(const PairTable& compositions) {
        u32 kept = 0, starter = MAX_UNIT_CHARS;
        for (u32 i = 0; i < len; i++) {
            const u32 entry = chars[i];
            if (starter != MAX_UNIT_CHARS && (starter == kept - 1 || chars[kept - 1] >> 24 < entry >> 24)) {
                const u32 composed = finish_probe(start_probe(compositions, chars[starter], entry & 0xFFFFFF));
                if (composed != NO_SYMBOL) {
                    chars[starter] = composed;
                    continue;
                }
            }
            if (entry >> 24 == 0) starter = kept;
            chars[kept++] = entry;
        }
        len = kept;
    }
};

// Puts the unit at `start` into NFC, and returns its end.
DEVICE u32 recompose(const RewriteInput& input, u32 start, Output& output) {
    const Rules& rules = input.rules;
    Unit unit;
    unit.len = 0;
    u32 end = start;
    do {
        const Character c = input.read(end);
        if (unit.len + expanded_length(c) > MAX_UNIT_CHARS) {
            leave_to_host(input.text, start);
            output.changed = true;
            return end;
        }
        for (u32 i = 0; i < expanded_length(c); i++) {
            const u32 code = expanded(rules, c, i);
            unit.insert_in_order(code, rule_for(rules, code).y >> 8 & 0xFF);
        }
        end += c.len;
    } while (input.is_joining_mark(end));
    unit.compose(rules.compositions);

    u32 same_to = start;
    bool same = true;
    for (u32 i = 0; i < unit.len; i++) {
        const u32 code = unit.chars[i] & 0xFFFFFF;
        output.push(code);
        same = same && same_to < end;
        if (same) {
            const Character given = input.read(same_to);
            same = given.code == code;
            same_to += given.len;
        }
    }
    output.changed |= !same || same_to != end;
    return end;
}

// `c` is the first character of a segment that may get a space in front.
DEVICE void insert_space(const RewriteInput& input, u32 at, const Character& c, Output& output) {
    if (!(input.rules.prefix & PREFIX_SPACES_TOO)) {
        // If this character is deleted, a later one decides.
        if (expanded_length(c) == 0) return leave_to_host(input.text, at);
        if (expanded(input.rules, c, 0) == ' ') return;
    }
    output.push(' ');
    output.changed = true;
}

// Rewrites the unit at `at`, and returns its end.
DEVICE u32 rewrite_unit(const RewriteInput& input, u32 at, u32 to, Output& output) {
    Character c = input.read(at);
    if (is_added(input.found, at)) {
        if (bit_at(input.found.starts, at)) output.push_added(load_id(input.found, at));
        return at + c.len;
    }
    if (input.rules.graphemes.units) c = input.with_grapheme(at, c);
    if (input.takes_prefix(at)) insert_space(input, at, c, output);
    if (c.rule.y & NOT_BY_TABLE) leave_to_host(input.text, at);
    const bool changes = c.rule.y & CHANGES_ALONE;
    if (input.rules.composes && (changes || input.is_joining_mark(at + c.len))) {
        // There are marks left to skip only if the unit was too long.
        return input.first_unit(recompose(input, at, output), to);
    }
    if (changes) {
        for (u32 i = 0; i < expanded_length(c); i++) output.push(expanded(input.rules, c, i));
        output.changed = true;
    } else {
        output.push(c.code);
    }
    return at + c.len;
}

// Rewrites the units that start in at..to. One starts at `at`.
DEVICE void rewrite_units(const RewriteInput& input, u32 at, u32 to, Output& output) {
    while (at < to) at = rewrite_unit(input, at, to, output);
}

// Whether an added token is in the span or just before it.
DEVICE bool touches_added(const Tokens& found, u32 index) {
    return found.added && (found.added[index] != 0 || (index > 0 && is_added(found, index * 32 - 1)));
}

// Whether each byte of the span is a unit of its own, with no space to insert before it.
DEVICE bool is_ascii(const RewriteInput& input, u32 index, const TextSpan& span) {
    const bool has_prefix = input.rules.prefix != 0 && input.text.row_starts[index] != 0;
    if (has_prefix || touches_added(input.found, index)) return false;
    u32 all = span.byte(32);
#pragma unroll
    for (int i = 0; i < 8; i++) all |= span.words[i];
    if (input.rules.graphemes.units) {
        // A carriage return and a newline are one grapheme.
        if (index > 0 && input.text.bytes[index * 32 - 1] == '\r') return false;
#pragma unroll
        for (int i = 0; i < 8; i++) all |= (span.words[i] ^ 0x0D0D0D0Du) - 0x01010101u;
    }
    return (all & 0x80808080u) == 0;
}

// Rewrites the first `len` bytes of an ASCII span. Every rule turns an ASCII character into one byte or none.
DEVICE void rewrite_ascii(const Rules& rules, const TextSpan& span, u32 len, Output& output) {
#pragma unroll
    for (u32 i = 0; i < 32; i++) {
        const uint2 rule = rules.by_character[span.byte(i)];
        const bool changes = rule.y & CHANGES_ALONE, is_kept = i < len && (!changes || (rule.y & 0xFF) != 0);
        if (is_kept && output.bytes) output.bytes[output.len] = u8(changes ? rules.expansions[rule.x] : span.byte(i));
        output.len += is_kept;
        output.changed |= changes && i < len;
    }
}

// A span's measure packs the length of its new text, where its first unit starts, and whether it differs from a plain
// copy.
constexpr u32 MEASURE_LEN = 0xFFFF, MEASURE_DIFFERS = 1u << 31;

// `block_lens` has an entry for each block, one for their sum, and one that is set if the text needs rewriting.
KERNEL(256) measure_rewrite(Text text, Tokens found, Rules rules, u32* measures, u32* block_lens) {
    const RewriteInput input = {text, found, rules};
    const u32 index = thread_index(), start = index * 32;
    Output output = {};
    u32 first = start;
    const bool has_added = start < text.len && touches_added(found, index);
    if (start < text.len) {
        const u32 end = smaller(start + 32, text.len);
        const TextSpan span = load_span(text.bytes, index);
        if (!is_ascii(input, index, span)) {
            first = input.first_unit(start, end);
            rewrite_units(input, first, end, output);
        } else if (rules.keeps_ascii) {
            output.len = end - start;
        } else {
            rewrite_ascii(rules, span, end - start, output);
        }
    }
    measures[index] = output.len | (first - start) << 16 | (output.changed || has_added ? MEASURE_DIFFERS : 0);

    // A span makes under 1,024 bytes, so the same sum can count the changed spans in the bits above the lengths.
    u32 sums;
    block_exclusive_sum<256>(output.len | u32(output.changed) << 20, &sums);
    if (threadIdx.x == 0) {
        block_lens[blockIdx.x] = sums & 0xFFFFF;
        if (sums >> 20 != 0) atomicOr(&block_lens[gridDim.x + 1], 1u);
    }
}

// `first` is where the span's first unit starts.
DEVICE void rewrite_span(const RewriteInput& input, u32 index, u32 first, Output& output) {
    const TextSpan span = load_span(input.text.bytes, index);
    const u32 end = smaller(index * 32 + 32, input.text.len);
    if (is_ascii(input, index, span)) {
        rewrite_ascii(input.rules, span, end - first, output);
    } else {
        rewrite_units(input, first, end, output);
    }
}

// A wave gathers up to this much of its new text in shared memory, since lanes that write bytes far apart are slow.
constexpr u32 STAGED_BYTES = 48 * WAVE;

// Writes the new text and its added `tokens`, and replaces each span's measure by the span's position in the new text.
KERNEL(256) write_rewrite(Text text, Tokens found, Rules rules, u32* measures, const u32* block_starts, u8* rewritten,
                          Tokens tokens) {
    const u32 index = thread_index(), measure = measures[index];
    const u32 len = measure & MEASURE_LEN, first = index * 32 + (measure >> 16 & 0xFF);
    u32 block_len;
    const u32 position = block_starts[blockIdx.x] + block_exclusive_sum<256>(len, &block_len);
    measures[index] = position;

    const u32 to = wave_shfl(position, 0), count = wave_sum(len);
    const u8* from = text.bytes + wave_min(len != 0 ? first : text.len);
    if (wave_any(measure & MEASURE_DIFFERS)) {
        __shared__ u8 staged[256 / WAVE][STAGED_BYTES];
        const bool is_staged = count <= STAGED_BYTES;
        Output output = {position - to, is_staged ? staged[threadIdx.x / WAVE] : rewritten + to, &tokens, to, false};
        if (len != 0) rewrite_span({text, found, rules}, index, first, output);
        if (!is_staged) return;
        from = output.bytes;
        wave_sync();
    }
#pragma unroll 8
    for (u32 i = lane_id(); i < count; i += WAVE) rewritten[to + i] = from[i];
}

// Writes each row's offset in the new text.
KERNEL(256) move_rows(Text text, Tokens found, Rules rules, const u32* positions, u32* offsets) {
    const u32 row = thread_index();
    if (row > text.rows) return;
    const RewriteInput input = {text, found, rules};
    const u32 start = text.offsets[row];
    Output before = {positions[start / 32], nullptr, nullptr, 0, false};
    rewrite_units(input, input.first_unit(start & ~31u, start), start, before);
    offsets[row] = before.len;
}
