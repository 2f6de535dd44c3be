// The counts of words and n-grams for Gopher's rules. An n-gram is named by the index of its first word.
#include "quality.h"

struct Words {
    const u8* joined;  // the text without its whitespace
    u32* starts;       // in `joined`, and the end of the last word
    u32* rows;
    u32* row_firsts;  // each row's first word, and `count`
    u32 count;

    DEVICE Span of_row(u32 row) const { return {row_firsts[row], row_firsts[row + 1]}; }

    // The bytes of `n` words. They are cut short only in a row that is left to the host.
    DEVICE Span span(u32 first, u32 n) const {
        return {starts[first], smaller(starts[first + n], starts[first] + n * MAX_SERIAL_BYTES)};
    }

    DEVICE u64 hash(Span span) const {
        u64 hash = (span.end - span.start) * GOLDEN;
        for (; span.start < span.end; span.start += 8) hash = mix(hash ^ load_eight(joined, span));
        return hash;
    }

    DEVICE u32 char_count(Span span) const {
        u32 chars = span.end - span.start;
        for (; span.start < span.end; span.start += 8) {
            const u64 eight = load_eight(joined, span);
            chars -= popc64(eight & ~(eight << 1) & 0x8080808080808080ull);
        }
        return chars;
    }
};

// A table for `insert` that also counts.
struct Tally {
    u64* keys;
    u32* repeats;  // for each slot, how often its key came again

    DEVICE u32 add(Span items, u64 key) const {
        const Inserted inserted = insert(keys, items, key);
        if (inserted.is_repeat) atomicAdd(&repeats[inserted.slot], 1u);
        return inserted.slot;
    }

    // The table at `index`, if tables for `items` lie end to end.
    DEVICE Tally nth(u32 index, u32 items) const {
        const u64 start = 2ull * index * items;
        return {keys + start, repeats + start};
    }
};

// Lists the words that start in a window, and notes the rows that end there.
KERNEL(TILE_WINDOWS) list_words(Text text, Words words) {
    const u32 window = thread_index();
    if (window == 0) {
        words.row_firsts[0] = 0;
        words.starts[words.count] = text.solid.rank(text.len);
    }
    u32 index = text.word_starts.rank_of_window(window);
    for_each_bit(window, text.word_starts.bits[window], [&](u32 at) {
        words.starts[index] = text.solid.rank(at);
        words.rows[index++] = text.row_at(at);
    });
    for_each_bit(window, text.row_ends.bits[window], [&](u32 at) {
        words.row_firsts[text.row_at(at) + 1] = text.word_starts.rank(at);
    });
}

// `found_stop_words` starts as zeros, and has a bit for each stop word in whole u32s for each row.
KERNEL(256) classify_words(Words words, CharTable table, StringSet stop_words, u32* found_stop_words, Results results) {
    const bool is_own = thread_index() < words.count;
    const u32 row = words.rows[smaller(thread_index(), words.count - 1)];
    const Span span = is_own ? words.span(thread_index(), 1) : Span{0, 0};
    u32 chars = 0, any = 0, all = ~0u, hashes = 0, ellipses = 0, dots = 0;
    for (u32 at = span.start; at < span.end; chars++) {
        const Char character = table.at(words.joined, at);
        any |= character.classes;
        all &= character.classes;
        hashes += character.code == '#';
        // The splitter never divides a run of dots, so the words have as many ellipses as the text.
        dots = character.code == '.' ? dots % 3 + 1 : 0;
        ellipses += dots == 3 || character.code == ELLIPSIS;
        at += character.len;
    }
    auto& counts = results.rows[row].quality;
    const u32 stop_word = stop_words.find(words.joined + span.start, span.end - span.start);
    if (stop_word != NONE) {
        u32* found = found_stop_words + u64(row) * ((stop_words.count + 31) / 32) + stop_word / 32;
        if (!(atomicOr(found, 1u << (stop_word % 32)) >> (stop_word % 32) & 1)) atomicAdd(&counts.stop_words, 1u);
    }
    if (hashes != 0) atomicAdd(&counts.hashes, hashes);
    if (ellipses != 0) atomicAdd(&counts.ellipses, ellipses);
    const RowAdder add(row);
    add(counts.words, is_own);
    add(counts.content_words, !(all & SYMBOL));
    add(counts.content_chars, all & SYMBOL ? 0 : chars);
    add(counts.words_with_letters, (any & LETTER) != 0);
}

// The commonest n-gram, in three steps for each n from the smallest up. `slots` starts as zeros. It becomes NONE for
// an n-gram that does not repeat, since no longer one that starts there can.
KERNEL(256) tally_n_grams(Words words, u32 n, Tally tally, u32* slots) {
    const u32 first = thread_index();
    if (first >= words.count || slots[first] == NONE) return;
    const Span row = words.of_row(words.rows[first]);
    if (first + n > row.end) {
        slots[first] = NONE;
        return;
    }
    const Span span = words.span(first, n);
    u64 key = words.hash(span);
    for (u32 i = 1; i < n; i++) key = mix(key + (words.starts[first + i] - span.start));
    slots[first] = tally.add(row, key);
}

// Leaves in `best` each row's largest number of repeats, and the earliest n-gram that has it.
KERNEL(256) find_commonest(Words words, Tally tally, u32* slots, u64* best) {
    const u32 first = thread_index();
    const u32 row = words.rows[smaller(first, words.count - 1)];
    u64 score = 0;
    if (first < words.count && slots[first] != NONE) {
        const u32 repeats = tally.repeats[slots[first]];
        if (repeats == 0) slots[first] = NONE;
        score = repeats == 0 ? 0 : u64(repeats) << 32 | ~first;
    }
    const bool is_one_row = RowAdder(row).is_one_row;
    if (is_one_row) score = wave_max(score);
    if (score != 0 && (!is_one_row || lane_id() == 0)) atomicMax(&best[row], score);
}

// Writes a row's two counts at `place`, and clears `best` for the next n.
KERNEL(256) record_commonest(Words words, u32 n, u64* best, u32 rows, u32 place, Results results) {
    const u32 row = thread_index();
    if (row >= rows || words.of_row(row).start + n > words.of_row(row).end) return;
    const u32 first = best[row] == 0 ? words.of_row(row).start : ~u32(best[row]);
    results.n_grams_of(row)[place] = u32(best[row] >> 32) + 1;
    results.n_grams_of(row)[place + 1] = words.char_count(words.span(first, n));
    best[row] = 0;
}

// Repeated n-grams, in four steps for all sizes at once. Two equal n-grams start with the same PREFIX_BYTES, unless
// they are shorter than that. So one table finds the candidates for every size.
constexpr u32 PREFIX_BYTES = 16;

KERNEL(256) tally_prefixes(Words words, Tally tally, u32* slots) {
    const u32 first = thread_index();
    if (first >= words.count) return;
    const u32 start = words.starts[first], end = smaller(start + PREFIX_BYTES, words.starts[words.count]);
    slots[first] = tally.add(words.of_row(words.rows[first]), words.hash({start, end}));
}

KERNEL(256) mark_candidates(Words words, u32 smallest_n, Tally tally, const u32* slots, Bitmap candidates) {
    const u32 first = thread_index();
    if (first >= words.count || first + smallest_n > words.of_row(words.rows[first]).end) return;
    const Span span = words.span(first, smallest_n);
    if (span.end - span.start < PREFIX_BYTES || tally.repeats[slots[first]] != 0) candidates.set(first);
}

struct Candidates {
    Bitmap marks;
    const Span* list;  // each ends at a candidate
    const u32* sizes;
    Tally tallies;  // one for each size
    u32* slots;     // `count` for each size
    u32 count, size_count;

    DEVICE Span of_row(const Words& words, u32 row) const {
        return {marks.rank(words.of_row(row).start), marks.rank(words.of_row(row).end)};
    }
};

// The blocks take the sizes in turn.
KERNEL(256) tally_candidates(Words words, Candidates candidates) {
    const u32 size = blockIdx.x % candidates.size_count, n = candidates.sizes[size];
    const u32 index = blockIdx.x / candidates.size_count * blockDim.x + threadIdx.x;
    if (index >= candidates.count) return;
    const u32 first = candidates.list[index].end, row = words.rows[first];
    u32 slot = NONE;
    if (first + n <= words.of_row(row).end) {
        const Tally tally = candidates.tallies.nth(size, candidates.count);
        slot = tally.add(candidates.of_row(words, row), words.hash(words.span(first, n)));
    }
    candidates.slots[u64(size) * candidates.count + index] = slot;
}

// The scan of `repeated_chars` in src/quality/n_grams.rs, whose every step depends on the ones before. A wave loads a
// candidate in each lane, and then visits only those whose n-gram occurs more than once.
DEVICE u32 scan_row(const Words& words, const Candidates& candidates, u32 row, u32 size) {
    constexpr u32 SEEN = 1u << 31;
    const Span range = candidates.of_row(words, row);
    const u32 n = candidates.sizes[size], *slots = candidates.slots + u64(size) * candidates.count;
    u32* repeats = candidates.tallies.nth(size, candidates.count).repeats;
    u32 next = 0, chars = 0;
    for (u32 base = range.start; base < range.end; base += WAVE) {
        const u32 index = base + lane_id();
        const u32 slot = index < range.end ? slots[index] : NONE;
        const u32 first = index < range.end ? candidates.list[index].end : 0;
        const u32 state = slot == NONE ? 0 : repeats[slot];
        bool is_seen = state & SEEN, is_repeat = false, is_new = false;
        LaneMask pending = wave_ballot(state != 0 && first >= next);
        while (pending != 0) {
            const u32 lane = mask_first(pending);
            const u32 lane_first = wave_shfl(first, lane), lane_slot = wave_shfl(slot, lane);
            const bool was_seen = wave_shfl(u32(is_seen), lane);
            if (lane == lane_id()) {
                is_repeat = was_seen;
                is_new = !was_seen;
            }
            is_seen |= slot == lane_slot;
            next = lane_first + (was_seen ? n : 1);
            pending = wave_ballot(state != 0 && first >= next);
        }
        if (is_new) repeats[slot] = SEEN;
        if (is_repeat) chars += words.char_count(words.span(first, n));
        wave_sync();
    }
    return wave_sum(chars);
}

// A wave takes one size of one row at a time. The counts go to `place` and onwards.
KERNEL(128) scan_repeats(Words words, Candidates candidates, u32 rows, u32 place, Results results) {
    const u32 size = blockIdx.x % candidates.size_count, block_waves = blockDim.x / WAVE;
    const u32 first_row = blockIdx.x / candidates.size_count * block_waves + threadIdx.x / WAVE;
    for (u32 row = first_row; row < rows; row += gridDim.x / candidates.size_count * block_waves) {
        const u32 chars = scan_row(words, candidates, row, size);
        if (lane_id() == 0) results.n_grams_of(row)[place + size] = chars;
    }
}
