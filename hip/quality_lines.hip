// The counts of lines and paragraphs for Gopher's and FineWeb's rules.
#include "quality.h"

// Lines or paragraphs: the spans before the set bits of `ends`.
struct Segments {
    Bitmap ends;
    Span* spans;
    u64* hashes;  // zeros at first
    u64* keys;    // a table for `insert`
    u32 count;
};

// Removes the whitespace that is at the start or end of a paragraph's row. A paragraph that becomes empty is none.
KERNEL(256) trim_paragraphs(Text text, Segments paragraphs) {
    if (thread_index() >= paragraphs.count) return;
    Span span = paragraphs.spans[thread_index()];
    const Span row = text.rows[text.row_at(span.start)];
    if (text.solid.count({row.start, span.start}) == 0) span.start = text.solid.first_in(span);
    if (text.solid.count({span.end, row.end}) == 0) span.end = text.solid.after_last_in(span);
    paragraphs.spans[thread_index()] = span;
}

// A segment's hash is a sum over its groups of eight bytes, so a thread can add those that start in its window.
KERNEL(TILE_WINDOWS) hash_segments(Text text, Segments segments) {
    const u32 window = thread_index(), base = window * 32, first = segments.ends.rank_of_window(window);
    const u32 end = smaller(first + popc32(segments.ends.bits[window]) + 1, segments.count);
    for (u32 index = first; index < end; index++) {
        const Span span = segments.spans[index];
        u64 sum = 0;
        u32 offset = (larger(base, span.start) - span.start + 7) / 8 * 8;
        for (; span.start + offset < smaller(span.end, base + 32); offset += 8) {
            sum += mix(load_eight(text.bytes, {span.start + offset, span.end}) + (offset + 1) * GOLDEN);
        }
        if (sum != 0) atomicAdd(&segments.hashes[index], sum);
    }
}

// Of equal segments, all but one find their hash in the table. It does not matter which, as they are equally long.
DEVICE void add_repeats(const Text& text, const Segments& segments, const Segment& segment, bool is_counted,
                        const RowAdder& add, Repeats& repeats) {
    bool is_repeat = false;
    if (is_counted) {
        const Span row = text.rows[segment.row];
        const u64 key = mix(segments.hashes[segment.index] + (segment.span.end - segment.span.start));
        const Span items = {segments.ends.rank(row.start), segments.ends.rank(row.end + 1)};
        is_repeat = insert(segments.keys, items, key).is_repeat;
    }
    add(repeats.all, is_counted);
    add(repeats.repeated, is_repeat);
    add(repeats.repeated_chars, is_repeat ? text.char_starts.count(segment.span) : 0);
}

KERNEL(256) count_repeated_paragraphs(Text text, Segments paragraphs, Results results) {
    const Segment paragraph(text, paragraphs.spans, paragraphs.count);
    const bool is_counted = paragraph.is_own && paragraph.span.start < paragraph.span.end;
    Repeats& repeats = results.rows[paragraph.row].repetition.paragraphs;
    add_repeats(text, paragraphs, paragraph, is_counted, RowAdder(paragraph.row), repeats);
}

KERNEL(256) count_repeated_lines(Text text, Segments lines, Results results) {
    const Segment line(text, lines.spans, lines.count);
    const Span row = text.rows[line.row];
    auto& counts = results.rows[line.row].repetition;
    const bool is_first = line.span.start == row.start, is_last = line.span.end == row.end;
    if (line.is_own && is_last) counts.chars = text.char_starts.count(row);
    const bool is_counted = line.is_own && (line.span.start < line.span.end || is_first || is_last);
    add_repeats(text, lines, line, is_counted, RowAdder(line.row), counts.lines);
}

KERNEL(256) count_fineweb_lines(Text text, Segments lines, StringSet stop_chars, u32 short_line_length,
                                Results results) {
    const Segment line(text, lines.spans, lines.count);
    const Span row = text.rows[line.row];
    auto& counts = results.rows[line.row].fineweb;
    if (line.is_own && line.span.end == row.end) {
        counts.chars = text.char_starts.count(row);
        counts.newlines = text.newlines.count(row);
        counts.words = text.word_starts.count(row);
    }
    const bool is_counted = line.is_own && text.solid.count(line.span) != 0;
    const u32 longest = is_counted ? smaller(stop_chars.max_len, line.span.end - line.span.start) : 0;
    bool is_punctuated = false;
    for (u32 len = 1; len <= longest && !is_punctuated; len++) {
        is_punctuated = stop_chars.find(text.bytes + (line.span.end - len), len) != NONE;
    }
    const RowAdder add(line.row);
    add(counts.punctuated_lines, is_punctuated);
    add(counts.short_lines, is_counted && text.char_starts.count(line.span) <= short_line_length);
    add_repeats(text, lines, line, is_counted, add, counts.lines);
}

// `spans` are those between the text's `breaks`.
KERNEL(256) count_gopher_lines(Text text, const Span* spans, u32 count, Results results) {
    constexpr u32 BULLET = 0x2022;
    const Segment line(text, spans, count);
    const Span stripped = text.solid.trim(line.span);
    const u32 first = text.first(stripped).code;
    const bool has_ellipsis = text.last(stripped).code == ELLIPSIS || ends_with_three_dots(text.bytes, stripped);
    auto& counts = results.rows[line.row].quality;
    const RowAdder add(line.row);
    add(counts.lines, line.is_own && text.is_line(line.span));
    add(counts.bullet_lines, line.is_own && (first == BULLET || first == '-'));
    add(counts.ellipsis_lines, line.is_own && has_ellipsis);
}
