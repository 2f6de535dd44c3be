// The word splitter of src/quality/splitter.rs, for one thread and one chunk.
#pragma once
#include "quality.h"

DEVICE bool is_apostrophe(Char character) { return character.code == '\'' || character.code == 0x2019; }

// The end of the mark that `span` starts with: a run of dots or of hyphens, or else one character.
DEVICE u32 mark_end(const Text& text, Span span, Char first) {
    u32 end = span.start + first.len;
    if (first.code == '.' || first.code == '-') {
        while (end < span.end && text.bytes[end] == first.code) end++;
    }
    return end;
}

// Where the span's trailing mark starts, or its end if it has none.
DEVICE u32 trailing_mark(const Text& text, Span span) {
    const Char last = text.last(span);
    u32 start = span.end - last.len;
    if (last.classes & TRAILING) return start;
    const Char before = text.last({span.start, start});
    if (last.code == '.' && before.code == '.') {
        while (start > span.start && text.bytes[start - 1] == '.') start--;
        return start;
    }
    if (last.code == '.') {
        const Char earlier = text.last({span.start, start - before.len});
        return (before.classes & CAPITAL) && !(earlier.classes & LETTER) ? span.end : start;
    }
    if ((last.code | 0x20) == 's' && is_apostrophe(before)) return start - before.len;
    return (last.code == '%' || last.code == '$') && (before.classes & DIGIT) ? start : span.end;
}

DEVICE bool is_address(const Text& text, Span span) {
    u32 slash = span.start;
    while (slash < span.end && text.bytes[slash] != '/') slash++;
    if (slash == span.start) return false;
    if (text.bytes[slash - 1] == ':') return slash + 1 < span.end && text.bytes[slash + 1] == '/';
    u32 ending = slash;
    while (ending > span.start && u32(text.bytes[ending - 1] - 'a') < 26) ending--;
    if (slash - ending < 2 || ending == span.start || text.bytes[ending - 1] != '.') return false;
    return text.last({span.start, ending - 1}).classes & (LETTER | DIGIT);
}

// Where the span's `n't`, `'m`, `'d`, `'re`, `'ve` or `'ll` starts, or its end if it has none.
DEVICE u32 contraction(const Text& text, Span span) {
    if (span.end - span.start < 3) return span.end;
    const u32 last = text.bytes[span.end - 1], other = text.bytes[span.end - 2];
    const bool has_two = (last == 'e' && (other == 'r' || other == 'v')) || (last == 'l' && other == 'l');
    if (!has_two && last != 't' && last != 'm' && last != 'd') return span.end;
    u32 start = span.end - (has_two ? 2 : 1);
    const Char apostrophe = text.last({span.start, start});
    if (!is_apostrophe(apostrophe)) return span.end;
    start -= apostrophe.len;
    if (last == 't') {
        if (text.last({span.start, start}).code != 'n') return span.end;
        start--;
    }
    return text.last({span.start, start}).classes & LETTER ? start : span.end;
}

// Whether a mark is a word of its own between characters of these classes.
DEVICE bool separates(u32 code, bool is_run, u32 before, u32 after) {
    if (code == '.') return is_run || ((before & SMALL) && (after & CAPITAL));
    if (code == ',') return before & after & LETTER;
    if (code == ELLIPSIS) return true;
    if (before & after & DIGIT) return !is_run && (code == '+' || code == '-' || code == '*' || code == '^');
    const bool is_dash = code == '-' || code == 0x2013 || code == 0x2014;
    const bool joins = is_dash || code == '~' || code == ':' || code == '/' || (code >= '<' && code <= '>');
    return joins && (before & (LETTER | DIGIT)) && (after & LETTER);
}

// Sets the bit of each word's start in `text.word_starts`.
DEVICE void split_chunk(const Text& text, Span chunk) {
    const auto cut = [&](u32 at) {
        if (at < chunk.end) text.word_starts.set(at);
    };
    Span core = chunk;
    while (core.start < core.end) {
        const Char first = text.first(core);
        if (!(first.classes & LEADING) && !(first.code == '.' && text.bytes[core.start + 1] == '.')) break;
        core.start = mark_end(text, core, first);
        cut(core.start);
    }
    while (core.start < core.end) {
        const u32 mark = trailing_mark(text, core);
        if (mark == core.end) break;
        core.end = mark;
        cut(mark);
    }
    // Most chunks that come here are a plain word and a comma or a full stop.
    if (text.unplain.count(core) == 0 || is_address(text, core)) return;
    const u32 stem_end = contraction(text, core);
    cut(stem_end);

    u32 before = 0;
    for (u32 at = core.start; at < stem_end;) {
        const Char character = text.first({at, stem_end});
        const u32 end = mark_end(text, {at, stem_end}, character);
        const bool is_mark = !(character.classes & (LETTER | DIGIT));
        const bool is_run = end > at + character.len;
        if (is_mark && separates(character.code, is_run, before, text.first({end, stem_end}).classes)) {
            cut(at);
            cut(end);
        }
        before = character.classes;
        at = end;
    }
}
