// Encodes text as Parquet's PLAIN pages, compressed with Snappy.
//
// `lay_out_strings` writes the pages uncompressed. Snappy never copies across a multiple of 64 KiB, so `compress_blocks`
// gives each such block a wave of its own. `join_blocks` then closes the gaps between their tags. The same text always
// gives the same bytes.
//
// The host's side is src/sink/row_group/device/.
#include "common.h"

constexpr u32 THREADS = 256;
constexpr u32 LENGTH_BYTES = 4;
// Set in the source of a page's levels, which are stored as a string is: a length, and then the bytes.
constexpr u32 IN_LEVELS = 0x80000000;

// With 13 bits the benchmark corpus is 2% larger than from the host's compressor, and with 12 bits 4%. The cards whose
// waves have 64 lanes have little LDS, and the smaller table gives each of their SIMDs a wave.
constexpr u32 HASH_BITS = WAVE == 64 ? 12 : 13;
// The shortest copy that saves space, and the longest that one tag holds.
constexpr u32 MIN_COPY = 4, MAX_COPY = 64;

// A string whose length goes to offset `at` of the pages. It ends where the next one starts.
struct PlacedString {
    u32 at, source;
};

// `len` bytes at `input` in the pages, whose tags go to `tags`.
struct Block {
    u32 input, len, tags;
};

// One thread for each 16 bytes of `pages`, which is padded to a multiple of that. The last of `strings` marks the end.
KERNEL(THREADS) lay_out_strings(const u8* text, const u8* levels, const PlacedString* strings, u32 count, uint4* pages) {
    const u32 at = 16 * thread_index(), end = strings[count].at;
    if (at >= end) return;
    u32 current = last_at_most(count, at, [&](u32 i) { return strings[i].at; });
    PlacedString string = strings[current];
    u32 next = strings[current + 1].at, words[4] = {};
    if (at >= string.at + LENGTH_BYTES && at + 16 <= next && !(string.source & IN_LEVELS)) {
        load_words(text, string.source + (at - string.at - LENGTH_BYTES), words);
    } else {
#pragma unroll
        for (u32 i = 0; i < 16; i++) {
            if (at + i >= end) break;
            if (at + i == next) {
                string = strings[++current];
                next = strings[current + 1].at;
            }
            const u32 within = at + i - string.at, len = next - string.at - LENGTH_BYTES;
            const u8* source = string.source & IN_LEVELS ? levels : text;
            const u32 byte =
                within < LENGTH_BYTES ? len >> 8 * within & 0xFF : source[(string.source & ~IN_LEVELS) + within - LENGTH_BYTES];
            words[i / 4] |= byte << i % 4 * 8;
        }
    }
    pages[thread_index()] = uint4{words[0], words[1], words[2], words[3]};
}

// The number of equal bytes at `earlier` and `at`, up to `limit`.
DEVICE u32 common_prefix(const u8* pages, u32 earlier, u32 at, u32 limit) {
    u32 len = 0;
    for (bool is_equal = true; is_equal && len < limit;) {
        u32 left[4], right[4];
        load_words(pages, earlier + len, left);
        load_words(pages, at + len, right);
#pragma unroll
        for (u32 i = 0; i < 4; i++) {
            const u32 difference = left[i] ^ right[i];
            len += is_equal ? ctz32(difference) / 8 : 0;
            is_equal = is_equal && difference == 0;
        }
    }
    return smaller(len, limit);
}

// Up to four bytes of a tag.
struct Tag {
    u32 bytes, size;
};

DEVICE Tag literal_tag(u32 len) {
    if (len == 0) return {0, 0};
    if (len <= 60) return {(len - 1) << 2, 1};
    return len <= 256 ? Tag{60 << 2 | (len - 1) << 8, 2} : Tag{61 << 2 | (len - 1) << 8, 3};
}

DEVICE Tag copy_tag(u32 len, u32 offset) {
    if (len < 12 && offset < 2048) return {1 | (len - 4) << 2 | offset >> 8 << 5 | (offset & 0xFF) << 8, 2};
    return {2 | (len - 1) << 2 | offset << 8, 3};
}

DEVICE void write_tag(u8* to, Tag tag) {
#pragma unroll
    for (u32 i = 0; i < 3; i++) {
        if (i < tag.size) to[i] = (u8)(tag.bytes >> 8 * i);
    }
}

DEVICE void wave_copy(u8* to, const u8* from, u32 len) {
    for (u32 i = lane_id(); i < len; i += WAVE) to[i] = from[i];
}

// One wave for each block. It looks at a window of one position a lane. Each lane finds its own match, and the wave then
// takes them greedily from left to right. A taken lane writes the literal before its match, and the copy.
KERNEL(WAVE, ANY_OCCUPANCY) compress_blocks(const u8* pages, const Block* blocks, u8* all_tags, u32* sizes) {
    // For each hash of four bytes, the last position before the window that had it.
    __shared__ u32 last_seen[1 << HASH_BITS];
    const Block block = blocks[blockIdx.x];
    const u8* input = pages + block.input;
    u8* tags = all_tags + block.tags;
    const u32 lane = lane_id();
    for (u32 i = lane; i < 1 << HASH_BITS; i += WAVE) last_seen[i] = 0;
    wave_sync();

    // The tags so far have `size` bytes, and stand for the first `done` bytes of the input.
    u32 size = 0, done = 0;
    for (u32 window = 0; window < block.len; window = larger(window + WAVE, done)) {
        const u32 at = window + lane;
        const bool has_room = at + MIN_COPY <= block.len;
        const u32 word = has_room ? load_word(pages, block.input + at) : 0;
        const u32 hash = word * 0x1E35A7BD >> (32 - HASH_BITS);
        // The table lacks the window's own positions, so a run of one byte is found by looking at the lane before.
        const bool is_run = (wave_shfl_up(word, 1) == word) & (lane > 0);
        const u32 earlier = is_run ? at - 1 : last_seen[hash];
        const u32 limit = has_room && earlier < at ? smaller(MAX_COPY, block.len - at) : 0;
        const u32 len = common_prefix(pages, block.input + earlier, block.input + at, limit);

        // `owner` is the first taken lane after this one, if this lane's byte is in that lane's literal.
        u32 owner = WAVE, literal_start = at, taken_end = done;
        bool is_taken = false, is_copied = false;
        for (LaneMask matches = wave_ballot(len >= MIN_COPY); matches != 0;) {
            const u32 first = mask_first(matches), after = first + wave_shfl(len, first);
            if (at >= taken_end && lane < first) owner = first;
            if (lane == first) literal_start = taken_end;
            is_taken = is_taken || lane == first;
            is_copied = is_copied || (lane > first && lane + 1 < after);
            taken_end = window + after;
            matches = after < WAVE ? matches >> after << after : 0;
        }
        // Positions inside a match would only push out others. The maximum makes the result independent of timing.
        wave_sync();
        if (has_room && !is_copied) atomicMax(&last_seen[hash], at);
        wave_sync();
        if (taken_end == done) continue;

        const Tag literal = literal_tag(at - literal_start), copy = is_taken ? copy_tag(len, at - earlier) : Tag{0, 0};
        const u32 own_size = literal.size + (at - literal_start) + copy.size;
        const u32 end = size + wave_inclusive_sum(own_size), copy_at = end - copy.size;
        write_tag(tags + end - own_size, literal);
        write_tag(tags + copy_at, copy);
        const u32 literal_end = wave_shfl(copy_at, owner % WAVE);
        if (owner < WAVE) tags[literal_end - (owner - lane)] = input[at];
        // The first literal may have begun in earlier windows.
        const u32 first = mask_first(wave_ballot(is_taken)), before = window - done;
        wave_copy(tags + wave_shfl(copy_at, first) - first - before, input + done, before);
        size = wave_shfl(end, WAVE - 1);
        done = taken_end;
    }

    const Tag literal = literal_tag(block.len - done);
    wave_copy(tags + size + literal.size, input + done, block.len - done);
    if (lane == 0) {
        write_tag(tags + size, literal);
        sizes[blockIdx.x] = size + literal.size + (block.len - done);
    }
}

// One block of threads for each block of tags. `starts` has where each goes in `joined`, and then the end.
KERNEL(THREADS) join_blocks(const u8* all_tags, const Block* blocks, const u32* starts, u8* joined) {
    const u8* tags = all_tags + blocks[blockIdx.x].tags;
    const u32 start = starts[blockIdx.x], len = starts[blockIdx.x + 1] - start;
#pragma unroll 4
    for (u32 i = threadIdx.x; i < len; i += THREADS) joined[start + i] = tags[i];
}
