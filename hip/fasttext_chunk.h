// `fasttext`: how one wave finds the features in a chunk of a row.
//
// Each step first lists its work in shared memory, and then gives every lane one item. With a lane for each byte
// throughout, most lanes would idle while a few read their words.
#pragma once
#include "fasttext_ngrams.h"

// `CHUNK_BYTES` in src/fasttext/gpu/mod.rs. It must be a multiple of 64. Changing it changes the last bits of scores.
constexpr u32 CHUNK_BYTES = 1024;

// A chunk has the words that start in it, with all of their n-grams. A row's last chunk also has the position
// `row_end`, where the `</s>` that ends each row starts.
struct Chunk {
    u32 row_start, row_end, start;
};

// How a chunk or a row ended: with more to come, at the row's end, at a `</s>` in the text, or out of the wave's reach.
enum : u32 { CONTINUES, COMPLETE, STOPPED_EARLY, FOR_HOST };

// Marks the n-grams that begin with the `<` before a word. No position in a batch has this bit.
constexpr u32 PREFIX = 1u << 31;

// One wave's shared memory.
struct ChunkMemory {
    u32 queued_rows[QUEUE_ROWS];
    // Where character n-grams begin. Less than a wave of them is left over when a wave of bytes adds its own.
    u32 ngram_starts[3 * WAVE];
    // A bit for each byte of the chunk at which a word starts that is not in the dictionary.
    u32 unknown_starts[CHUNK_BYTES / 32];
    // Counted from the chunk's start. A word takes two bytes with its space, except for the final `</s>`.
    u16 word_starts[CHUNK_BYTES / 2 + 1];
};

// All lanes of the wave must call each function together.
struct ChunkReader {
    Chunk chunk;
    Text text;
    ChunkMemory& memory;
    VectorSum& sum;
    // How far this lane has read.
    u32 furthest;

    // The positions that are this chunk's own.
    DEVICE u32 own_bytes() const { return smaller(CHUNK_BYTES, chunk.row_end + 1 - chunk.start); }

    // Fills `word_starts`, and returns their number.
    DEVICE u32 list_words() {
        for (u32 i = lane_id(); i < CHUNK_BYTES / 32; i += WAVE) memory.unknown_starts[i] = 0;
        WaveList<u16> starts = {memory.word_starts, 0};
        LaneMask follows_space = chunk.start == chunk.row_start || is_space(text.bytes[chunk.start - 1]);
        for (u32 first = 0; first < own_bytes(); first += WAVE) {
            const u32 offset = first + lane_id(), at = chunk.start + offset;
            const LaneMask spaces = wave_ballot(is_space(byte_at(text, at)));
            const LaneMask begins = ~spaces & (spaces << 1 | follows_space);
            starts.push(offset, (begins >> lane_id() & 1) || at == chunk.row_end);
            follows_space = spaces >> (WAVE - 1);
        }
        wave_sync();
        return starts.len;
    }

    // Adds the known words and the word n-grams, and fills `unknown_starts`. Returns how the chunk ends.
    DEVICE u32 add_words(Dictionary dictionary, Ngrams ngrams, u32 count) {
        u32 ending = CONTINUES;
        for (u32 first = 0; first < count && ending == CONTINUES; first += WAVE) {
            const bool is_listed = first + lane_id() < count;
            const u32 offset = memory.word_starts[smaller(first + lane_id(), count - 1)];
            const Word word = read_word(dictionary, text, chunk.start + offset);
            const u32 last_lane = mask_first(wave_ballot(word.ends_row));
            if (last_lane < WAVE) {
                ending = chunk.start + wave_shfl(offset, last_lane) == chunk.row_end ? COMPLETE : STOPPED_EARLY;
            }
            const bool counts = is_listed && lane_id() <= last_lane && !word.is_label;
            if (counts && word.id == NONE && !word.ends_row) {
                atomicOr(&memory.unknown_starts[offset / 32], 1u << offset % 32);
            }
            sum.add(word.id, counts && word.id != NONE ? dictionary.entries[word.id].features : 0);
            furthest = larger(furthest, add_word_ngrams(sum, ngrams, dictionary, text, word, counts));
        }
        wave_sync();
        return ending;
    }

    // Adds the character n-grams of the unknown words. Those of a known word are already in its vector.
    DEVICE void add_unknown_words(Ngrams ngrams) {
        WaveList<u32> starts = {memory.ngram_starts, 0};
        // Whether the byte before `first` is in an unknown word, which may run on beyond the chunk.
        bool in_unknown = false;
        for (u32 first = 0;;) {
            for (; starts.len < WAVE && (first < own_bytes() || in_unknown); first += WAVE) {
                in_unknown = list_ngram_starts(starts, first + lane_id(), in_unknown);
            }
            if (starts.len == 0) return;
            wave_sync();
            const u32 taken = smaller(starts.len, WAVE);
            starts.len -= taken;
            const u32 start = starts.items[starts.len + smaller(lane_id(), taken - 1)];
            wave_sync();
            const u32 end = add_char_ngrams(sum, ngrams, text, start & ~PREFIX, start & PREFIX, lane_id() < taken);
            furthest = larger(furthest, end);
        }
    }

    // Each lane looks at one byte. `in_unknown` is for the byte before them, and the result for the last of them.
    DEVICE bool list_ngram_starts(WaveList<u32>& starts, u32 offset, bool in_unknown) {
        const u32 at = chunk.start + offset;
        const u8 byte = byte_at(text, at);
        const bool starts_unknown = offset < CHUNK_BYTES && memory.unknown_starts[offset / 32] >> offset % 32 & 1;
        const LaneMask unknown = wave_ballot(starts_unknown), spaces = wave_ballot(is_space(byte));
        // Some lanes end in an unknown word if such a word starts after their last space.
        const auto ends_in_unknown = [&](LaneMask lanes) {
            return (unknown | spaces) & lanes ? (unknown & lanes) > (spaces & lanes) : in_unknown;
        };
        starts.push(at | PREFIX, starts_unknown);
        starts.push(at, ends_in_unknown(lanes_below() << 1 | 1) && !is_continuation(byte));
        return ends_in_unknown(~(LaneMask)0);
    }
};
