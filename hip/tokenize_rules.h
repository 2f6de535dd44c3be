// The rules for rewriting text, and the units that they apply to. src/tokenizer/gpu/rules.rs builds the tables.
//
// A unit is a character. Under NFC it includes the combining marks that follow, and under a SentencePiece charsmap it is
// a whole grapheme if a rule replaces that.
#pragma once
#include "tokenize_tables.h"

// A rule's `x` is where its expansion starts. Its `y` has the expansion's length in the low byte, the character's
// combining class in the next, and these flags.
constexpr u32 EXPANDS = 1u << 16;
constexpr u32 CHANGES_ALONE = 1u << 17;
constexpr u32 JOINS_PREVIOUS = 1u << 18;
constexpr u32 NOT_BY_TABLE = 1u << 19;
// These two are for graphemes: no mark joins a control character, and some characters join only certain others.
constexpr u32 CONTROL = 1u << 20;
constexpr u32 MAY_JOIN_PREVIOUS = 1u << 21;

// The first byte of U+0300: no character before that joins another.
constexpr u32 FIRST_JOINING_LEAD = 0xCC;
// A charsmap never replaces a longer grapheme as a whole.
constexpr u32 MAX_GRAPHEME_BYTES = 5;

// Where a space is inserted, and whether it is inserted even before an existing space.
constexpr u32 PREFIX_ROWS = 1, PREFIX_AFTER_ADDED = 2, PREFIX_SPACES_TOO = 4;

// A charsmap's own double array, in the format of Darts. Its leaves are indices into `by_leaf`.
struct GraphemeRules {
    const u32* units;  // null unless the normalizer is a charsmap
    const uint2* by_leaf;

    DEVICE static u32 offset(u32 unit) { return unit >> 10 << ((unit & 0x200) >> 6); }

    // The rule for the shortest key that the bytes start with, or null.
    DEVICE const uint2* find(const u8* bytes, u32 start, u32 end) const {
        u32 children = offset(units[0]);
        for (u32 at = start; at < end; at++) {
            const u32 place = children ^ bytes[at], unit = units[place];
            if ((unit & 0x800000FFu) != bytes[at]) break;
            children = place ^ offset(unit);
            if (unit & 0x100) return &by_leaf[units[children] & 0x7FFFFFFFu];
        }
        return nullptr;
    }
};

struct Rules {
    const uint2* by_character;  // the last also applies to all later characters
    const u32* expansions;
    PairTable compositions;
    GraphemeRules graphemes;
    u32 last;
    u32 composes;  // whether this is NFC
    u32 keeps_ascii;
    u32 prefix;
};

struct Character {
    u32 code, len;
    uint2 rule;
};

DEVICE uint2 rule_for(const Rules& rules, u32 code) { return rules.by_character[smaller(code, rules.last)]; }

DEVICE u32 expanded_length(const Character& c) { return c.rule.y & EXPANDS ? c.rule.y & 0xFF : 1; }

DEVICE u32 expanded(const Rules& rules, const Character& c, u32 i) {
    return c.rule.y & EXPANDS ? rules.expansions[c.rule.x + i] : c.code;
}

struct RewriteInput {
    const Text& text;
    const Tokens& found;
    const Rules& rules;

    DEVICE Character read(u32 at) const {
        const u32 word = load_word(text.bytes, at), code = decode(word);
        return {code, utf8_length(word & 0xFF), rule_for(rules, code)};
    }

    DEVICE bool starts_segment(u32 at) const { return bit_at(text.row_starts, at) || is_added(found, at - 1); }

    DEVICE bool is_joining_mark(u32 at) const {
        if (text.bytes[at] < FIRST_JOINING_LEAD || starts_segment(at)) return false;
        return (read(at).rule.y & JOINS_PREVIOUS) && !is_added(found, at);
    }

    // Whether the character at `at` is surely in the grapheme of the one before it.
    DEVICE bool continues_grapheme(u32 at) const {
        if (text.bytes[at] == '\n') return !starts_segment(at) && text.bytes[at - 1] == '\r' && !is_added(found, at);
        return is_joining_mark(at) && !(read(character_before(text.bytes, at)).rule.y & CONTROL);
    }

    DEVICE bool may_continue_grapheme(u32 at) const {
        return !starts_segment(at) && text.bytes[at - 1] >= 0x80 && (read(at).rule.y & MAY_JOIN_PREVIOUS);
    }

    // If `c` starts a grapheme of several characters that is replaced as a whole, returns that as if it were one
    // character. Otherwise returns `c`.
    DEVICE Character with_grapheme(u32 at, const Character& c) const {
        u32 end = at + c.len;
        while (end - at <= MAX_GRAPHEME_BYTES && continues_grapheme(end)) end += utf8_length(text.bytes[end]);
        if (end == at + c.len || end - at > MAX_GRAPHEME_BYTES || continues_grapheme(at)) return c;
        const uint2* rule = rules.graphemes.find(text.bytes, at, end);
        if (!rule) return c;
        // A grapheme goes on past its marks only if it has a virama or a joiner, and those have three bytes or more.
        const bool may_go_on = (c.len >= 3 || is_continuation(text.bytes[end - 2])) && may_continue_grapheme(end);
        const bool is_doubtful = (c.rule.y & NOT_BY_TABLE) || may_continue_grapheme(at) || may_go_on;
        return {c.code, end - at, {rule->x, rule->y | (is_doubtful ? NOT_BY_TABLE : 0)}};
    }

    DEVICE bool is_in_replaced_grapheme(u32 at) const {
        u32 start = at;
        while (at - start < MAX_GRAPHEME_BYTES && continues_grapheme(start)) start = character_before(text.bytes, start);
        return start != at && start + with_grapheme(start, read(start)).len > at;
    }

    // Whether the character at `at` is in the unit of the one before it.
    DEVICE bool joins_previous(u32 at) const {
        return rules.graphemes.units ? is_in_replaced_grapheme(at) : rules.composes && is_joining_mark(at);
    }

    DEVICE bool takes_prefix(u32 at) const {
        if (rules.prefix == 0) return false;
        return rules.prefix & PREFIX_AFTER_ADDED ? starts_segment(at) : bit_at(text.row_starts, at);
    }

    // The first unit that starts in from..to, or `to` if none does.
    DEVICE u32 first_unit(u32 from, u32 to) const {
        while (from < to && (is_continuation(text.bytes[from]) || joins_previous(from))) from++;
        return from;
    }
};
