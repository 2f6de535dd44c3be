// Cuts rows into words and hashes them. src/ngrams/device.rs launches these kernels, in the order of this file.
//
// Each row is cut into spans, and a thread takes the characters that start in one span. It reads them twice: to count
// the words that end there, and to write their hashes. A word may have begun any number of spans earlier. Its hash is a
// polynomial, so the first reading notes what each span does to the sum of a word that goes on past its end.
#include "ngrams.h"
#include "utf8.h"

constexpr u32 SPAN_BYTES = 32;
constexpr u32 SPANS_PER_BLOCK = 256;

// The parts of a character's entry, as in src/ngrams/characters.rs.
constexpr u32 JOINS = 1u << 31, CODE_POINT = JOINS - 1, SEPARATOR = 0;

struct SpannedText {
    const u8* bytes;         // valid UTF-8
    const u32* offsets;      // rows + 1
    const u32* first_spans;  // rows + 1; a row that is empty or dropped has no span
    const u32* characters;   // the entry of each code point
    u32 rows;
    u32 spans;
};

// A span turns the sum of the word before it into `sum * factor + its own sum`. A factor is a power of an odd number,
// so it is 0 only if no word goes through the whole span.
struct SpanSummaries {
    u64* factors;
    u64* sums;
    u32* words_before;  // spans + 1; the words that end in earlier spans of the same block
    u32* block_words;   // blocks + 1; each block's words, and after `sum_blocks` those before it

    DEVICE u32 first_word(u32 span) const { return block_words[span / SPANS_PER_BLOCK] + words_before[span]; }
};

// The entry of the character at `*at`, which then moves past it.
DEVICE u32 read_character(const SpannedText& text, u32* at) {
    const u32 lead = text.bytes[*at];
    const u32 code_point = lead < 0x80 ? lead : decode_multibyte(load_word(text.bytes, *at));
    *at += utf8_length(lead);
    return text.characters[code_point];
}

// Calls `visit(code_point, continues, ends)` for each character that starts in the span, and once for the row's end.
// `continues` says that it is in the same word as the character before, and `ends` that a word ended before it.
template <class Visit> DEVICE void for_each_character(const SpannedText& text, u32 span, Visit visit) {
    const u32 row = last_at_most(text.rows, span, [&](u32 other) { return text.first_spans[other]; });
    const u32 row_start = text.offsets[row], row_end = text.offsets[row + 1];
    const u32 start = row_start + (span - text.first_spans[row]) * SPAN_BYTES;
    u32 at = start, previous = SEPARATOR;
    if (start > row_start) {
        at = character_before(text.bytes, start);
        previous = read_character(text, &at);
    }
    while (at < smaller(start + SPAN_BYTES, row_end)) {
        const u32 entry = read_character(text, &at);
        const bool continues = (previous & entry & JOINS) != 0;
        visit(entry & CODE_POINT, continues, previous != SEPARATOR && !continues);
        previous = entry;
    }
    if (row_end < start + SPAN_BYTES) visit(SEPARATOR, false, previous != SEPARATOR);
}

KERNEL(SPANS_PER_BLOCK) count_words(SpannedText text, SpanSummaries summaries) {
    const u32 span = thread_index();
    u32 words = 0, block_words;
    if (span < text.spans) {
        u64 factor = 1, sum = 0;
        for_each_character(text, span, [&](u32 code_point, bool continues, bool ends) {
            words += ends;
            factor = continues ? factor * WORD_BASE : 0;
            sum = (continues ? sum * WORD_BASE : 0) + code_point;
        });
        summaries.factors[span] = factor;
        summaries.sums[span] = sum;
    }
    const u32 before = block_exclusive_sum<SPANS_PER_BLOCK>(words, &block_words);
    if (span <= text.spans) summaries.words_before[span] = before;
    if (threadIdx.x == 0) summaries.block_words[blockIdx.x] = block_words;
}

// An exclusive scan, which also writes the total after the values. It is launched with one block.
KERNEL(256) sum_blocks(u32* block_words, u32 blocks) {
    u32 carried = 0;
    for (u32 first = 0; first <= blocks; first += 256) {
        const u32 block = first + threadIdx.x;
        u32 total;
        const u32 before = block_exclusive_sum<256>(block < blocks ? block_words[block] : 0, &total);
        if (block <= blocks) block_words[block] = carried + before;
        carried += total;
    }
}

KERNEL(256) offset_rows(SpannedText text, SpanSummaries summaries, u32* offsets) {
    const u32 row = thread_index();
    if (row <= text.rows) offsets[row] = summaries.first_word(text.first_spans[row]);
}

// The sum, so far, of the word that reaches the start of the span. A row's last span has a factor and a sum of 0, so
// nothing passes from one row to the next.
DEVICE u64 sum_before(const SpanSummaries& summaries, u32 span) {
    u64 sum = 0;
    for (u64 factor = 1; factor != 0 && span > 0; span--) {
        sum += factor * summaries.sums[span - 1];
        factor *= summaries.factors[span - 1];
    }
    return sum;
}

KERNEL(256) hash_words(SpannedText text, SpanSummaries summaries, u64* hashes) {
    const u32 span = thread_index();
    // No word ends in a span that one goes through. So only one thread walks back over a long word's spans.
    if (span >= text.spans || summaries.factors[span] != 0) return;
    u32 word = summaries.first_word(span);
    u64 sum = sum_before(summaries, span);
    for_each_character(text, span, [&](u32 code_point, bool continues, bool ends) {
        if (ends) hashes[word++] = mix(sum);
        sum = (continues ? sum * WORD_BASE : 0) + code_point;
    });
}
