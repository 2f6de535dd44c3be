// C4's rules: which lines and bytes stay, and the sentences of the edited text.
#include "quality.h"

// `C4` in src/quality/c4.rs. A rule that is off has 0, except `max_word_length`, which has NONE.
struct Rules {
    u32 filter_no_terminal_punct, min_words_per_line, max_word_length, filter_javascript, filter_policy;
};

enum PhraseKind : u32 { LOREM_IPSUM, JAVASCRIPT, POLICY };

struct Phrase {
    u8 bytes[24];
    u32 len, kind;
};

struct Marks {
    Bitmap uncited;  // all ones at first
    Bitmap uncited_solid;
    Bitmap long_words;  // their starts
    // These mark places in the text without its citations, since removing one can join a phrase.
    Bitmap lorem_ipsum, javascript, policy, curly_brackets;
};

template <u32 N> DEVICE bool has_at(const u8* bytes, u32 at, const char (&text)[N]) {
    bool is_equal = true;
#pragma unroll
    for (u32 i = 0; i + 1 < N; i++) is_equal &= bytes[at + i] == text[i];
    return is_equal;
}

// The end of the citation that starts with the bracket at `start`, or `start` if there is none.
DEVICE u32 citation_end(const Text& text, u32 start) {
    if (has_at(text.bytes, start, "[edit]")) return start + 6;
    if (has_at(text.bytes, start, "[citation needed]")) return start + 17;
    u32 at = start + 1;
    Char character = text.first({at, text.len});
    while ((character.classes & DIGIT) && at - start <= MAX_SERIAL_BYTES) {
        at += character.len;
        character = text.first({at, text.len});
    }
    return character.code == ']' ? at + 1 : start;
}

// Clears the bits of the citations that start in a window.
KERNEL(TILE_WINDOWS) mark_citations(Text text, Bitmap uncited) {
    for_each_bit(thread_index(), text.unplain.bits[thread_index()], [&](u32 start) {
        if (text.bytes[start] != '[') return;
        const Span citation = {start, citation_end(text, start)};
        for (u32 window = start / 32; window * 32 < citation.end; window++) {
            atomicAnd(&uncited.bits[window], ~window_mask(window, citation));
        }
    });
}

DEVICE bool is_long_word(const Text& text, u32 start, u32 most) {
    if (most >= text.len - start || text.solid.count({start, start + most + 1}) <= most) return false;
    const u32 end = text.solid.after_last_in({start, text.chunk_starts.first_in({start + 1, text.len})});
    return text.char_starts.count({start, end}) > most;
}

DEVICE bool has_phrase_at(const u8* bytes, u32 at, const Phrase& phrase) {
    u32 matched = 0;
    while (matched < phrase.len) {
        const u32 byte = bytes[at + matched];
        if ((byte - 'A' < 26 ? byte | 0x20 : byte) != phrase.bytes[matched]) break;
        matched++;
    }
    return matched == phrase.len;
}

// Writes a window of each of the marks but `uncited`. `bare` is the text without its citations.
KERNEL(TILE_WINDOWS) mark_phrases(Text text, const u8* bare, Rules rules, const Phrase* phrases, u32 phrase_count,
                                  Marks marks) {
    const u32 window = thread_index(), within = window_mask(window, {0, marks.uncited.rank(text.len)});
    u32 lorem_ipsum = 0, javascript = 0, policy = 0, curly_brackets = 0, long_words = 0;
    if (within != 0) {
        u32 words[9];
        load_words(bare, window * 32, words);
#pragma unroll
        for (u32 i = 0; i < 32; i++) curly_brackets |= u32((words[i / 4] >> i % 4 * 8 & 0xFF) == '{') << i;
        // Setting this bit lowercases the letters, and leaves equal bytes equal.
        constexpr u32 LOWER = 0x20202020;
#pragma unroll
        for (u32 i = 0; i < 9; i++) words[i] |= LOWER;
        for (u32 index = 0; index < phrase_count; index++) {
            const Phrase& phrase = phrases[index];
            const u32 prefix = load_word(phrase.bytes, 0) | LOWER;
            u32 suspects = 0, found = 0;
#pragma unroll
            for (u32 i = 0; i < 32; i++) {
                suspects |= u32(funnel_right(words[i / 4], words[i / 4 + 1], i % 4 * 8) == prefix) << i;
            }
            for_each_bit(window, suspects & within, [&](u32 at) {
                if (has_phrase_at(bare, at, phrase)) found |= 1u << at % 32;
            });
            lorem_ipsum |= phrase.kind == LOREM_IPSUM ? found : 0;
            javascript |= phrase.kind == JAVASCRIPT ? found : 0;
            policy |= phrase.kind == POLICY ? found : 0;
        }
    }
    const u32 solid = text.solid.bits[window];
    for_each_bit(window, text.chunk_starts.bits[window], [&](u32 start) {
        const u32 len_here = ctz32(~(solid >> start % 32));
        const bool is_short = start % 32 + len_here < 32 && len_here <= rules.max_word_length;
        if (!is_short && is_long_word(text, start, rules.max_word_length)) long_words |= 1u << start % 32;
    });
    marks.uncited_solid.bits[window] = solid & marks.uncited.bits[window];
    marks.long_words.bits[window] = long_words;
    marks.lorem_ipsum.bits[window] = lorem_ipsum;
    marks.javascript.bits[window] = javascript;
    marks.policy.bits[window] = policy;
    marks.curly_brackets.bits[window] = curly_brackets & within;
}

DEVICE bool has_terminal_punctuation(const u8* bytes, Span line) {
    const u32 last = line.start < line.end ? bytes[line.end - 1] : 0;
    const bool is_terminal = last == '.' || last == '?' || last == '!' || last == '"' || last == '\'';
    return is_terminal && !ends_with_three_dots(bytes, line);
}

// What stays of the text. A row's extent is what stripping its kept lines leaves. It starts as zeros and only grows,
// because its `start` is stored inverted.
struct Kept {
    Span* lines;  // stripped, or NONE for one that is removed
    Span* extents;
    u32 line_count;
};

// `spans` are those between the text's `breaks`.
KERNEL(256) judge_lines(Text text, const Span* spans, const u8* bare, Rules rules, Marks marks, Kept kept,
                        Results results) {
    const Segment line(text, spans, kept.line_count);
    auto& counts = results.rows[line.row].c4;
    const auto offend = [&](Offences& offences) {
        atomicAdd(&offences.lines, 1u);
        atomicMax(&offences.earliness, ~(line.index - text.breaks.rank(text.rows[line.row].start)));
    };
    const Span stripped = text.solid.trim(line.span);
    const Span bare_line = {marks.uncited.rank(stripped.start), marks.uncited.rank(stripped.end)};
    const bool is_line = line.is_own && text.is_line(line.span);
    bool is_kept = is_line && text.chunk_starts.count(stripped) >= rules.min_words_per_line;
    is_kept = is_kept && marks.long_words.count(stripped) == 0;
    is_kept = is_kept && (!rules.filter_no_terminal_punct || has_terminal_punctuation(bare, bare_line));
    if (is_kept && marks.lorem_ipsum.count(bare_line) != 0) offend(counts.lorem_ipsum);
    is_kept = is_kept && (!rules.filter_javascript || marks.javascript.count(bare_line) == 0);
    if (is_kept && marks.curly_brackets.count(bare_line) != 0) offend(counts.curly_bracket);
    is_kept = is_kept && (!rules.filter_policy || marks.policy.count(bare_line) == 0);

    if (line.is_own) kept.lines[line.index] = is_kept ? stripped : Span{NONE, NONE};
    if (is_kept) {
        const Span solid = marks.uncited_solid.trim(stripped);
        if (solid.start < solid.end) {
            atomicMax(&kept.extents[line.row].start, ~solid.start);
            atomicMax(&kept.extents[line.row].end, solid.end);
        }
    }
    const RowAdder add(line.row);
    add(counts.lines, is_line);
    add(counts.kept_lines, is_kept);
    add(counts.sentences, is_kept);
}

// Writes a window of `out`, which marks the bytes of the edited text. A kept line keeps the last byte of its break.
KERNEL(TILE_WINDOWS) mark_kept(Text text, Bitmap uncited, Kept kept, Bitmap out) {
    const u32 window = thread_index(), row_ends = text.row_ends.bits[window];
    u32 breaks = text.breaks.bits[window], index = text.breaks.rank_of_window(window);
    u32 row = text.row_ends.rank_of_window(window), bits = 0;
    for (; index < kept.line_count; index++) {
        const u32 line_break = breaks & (0 - breaks);
        const Span line = kept.lines[index], extent = {~kept.extents[row].start, kept.extents[row].end};
        if (line.start != NONE) bits |= (window_mask(window, line) | line_break) & window_mask(window, extent);
        if (breaks == 0) break;
        row += (row_ends & line_break) != 0;
        breaks ^= line_break;
    }
    out.bits[window] = (bits & uncited.bits[window]) | row_ends;
}

DEVICE bool is_sentence_end(const Text& text, u32 at) {
    const u32 byte = text.bytes[at];
    if (byte != '.' && byte != '!' && byte != '?') return false;
    return text.word_starts.has(at) && (text.word_starts.has(at + 1) || !text.solid.has(at + 1));
}

// Counts the sentence ends in a window that a new sentence follows, before the next end and within the line.
KERNEL(TILE_WINDOWS) count_sentences(Text text, Results results) {
    const u32 window = thread_index();
    for_each_bit(window, text.word_starts.bits[window] & text.unplain.bits[window], [&](u32 end) {
        if (!is_sentence_end(text, end)) return;
        u32 at = end + 1;
        Char character = text.first({at, text.len});
        while ((character.classes & (SPACE | PUNCTUATION)) && !(character.classes & LINE_BREAK) &&
               !is_sentence_end(text, at) && at - end <= MAX_SERIAL_BYTES) {
            at += character.len;
            character = text.first({at, text.len});
        }
        if (at - end > MAX_SERIAL_BYTES) {
            results.leave_to_host(text.row_at(end));
        } else if (!(character.classes & (SPACE | PUNCTUATION))) {
            atomicAdd(&results.rows[text.row_at(end)].c4.sentences, 1u);
        }
    });
}
