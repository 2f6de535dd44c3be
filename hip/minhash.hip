// MinHash signatures and their bands' keys, as src/dedup/keys/mod.rs defines them. src/dedup/keys/device/minhash.rs
// launches these kernels.
//
// A row's shingles are divided evenly among its tiles, and a wave takes a tile. The lanes first hash a shingle each.
// Then each lane puts all of those through hash functions of its own, so that minima need no reduction across lanes.
#include "ngrams.h"

constexpr u32 BLOCK_THREADS = 128;
// One pass over a tile covers the 112 functions of the default settings.
constexpr u32 FUNCTIONS_PER_PASS = 128, FUNCTIONS_PER_LANE = FUNCTIONS_PER_PASS / WAVE;

struct HashFunction {
    u32 a, b, c;

    DEVICE u32 operator()(u64 shingle) const { return a * u32(shingle) + b * u32(shingle >> 32) + c; }
};

struct Settings {
    const HashFunction* functions;  // bands * band_size
    u32 ngram;
    u32 bands;
    u32 band_size;
};

// Consecutive rows among those that get keys.
struct Round {
    const u32* batch_rows;   // each one's row in the batch
    const u32* first_tiles;  // rows + 1; every row has a tile
    const u64* exact_keys;   // the low and the high half of each row's exact hash
    u32 rows;
};

// Lowers the entries of `signatures`, which start with all bits set.
KERNEL(BLOCK_THREADS) find_minima(Settings settings, Round round, Words words, u32* signatures) {
    __shared__ u64 block_shingles[BLOCK_THREADS];
    u64* shingles = block_shingles + (threadIdx.x - lane_id());

    const u32 tile = round.first_tiles[0] + thread_index() / WAVE;
    if (tile >= round.first_tiles[round.rows]) return;
    const u32 row = last_at_most(round.rows, tile, [&](u32 other) { return round.first_tiles[other]; });
    const u32 batch_row = round.batch_rows[row];
    const u64* row_words = words.hashes + words.offsets[batch_row];
    const u32 word_count = words.offsets[batch_row + 1] - words.offsets[batch_row];
    // A row of fewer words than an n-gram, or of none, is one shingle.
    const u32 ngram = smaller(settings.ngram, word_count), shingle_count = word_count - ngram + 1;
    const u32 tiles = round.first_tiles[row + 1] - round.first_tiles[row], share = (shingle_count + tiles - 1) / tiles;
    const u32 start = (tile - round.first_tiles[row]) * share, end = smaller(start + share, shingle_count);

    const u32 function_count = settings.bands * settings.band_size;
    for (u32 pass_start = 0; pass_start < function_count; pass_start += FUNCTIONS_PER_PASS) {
        HashFunction functions[FUNCTIONS_PER_LANE];
        u32 minima[FUNCTIONS_PER_LANE];
#pragma unroll
        for (u32 i = 0; i < FUNCTIONS_PER_LANE; i++) {
            functions[i] = settings.functions[smaller(pass_start + i * WAVE + lane_id(), function_count - 1)];
            minima[i] = ~0u;
        }
        for (u32 first = start; first < end; first += WAVE) {
            const u32 count = smaller(WAVE, end - first);
            if (lane_id() < count) {
                const u64* ngram_words = row_words + first + lane_id();
                shingles[lane_id()] = word_count > 0 ? ngram_hash(ngram_words, ngram) : round.exact_keys[2 * row];
            }
            wave_sync();
#pragma unroll 4
            for (u32 index = 0; index < count; index++) {
                const u64 shingle = shingles[index];
#pragma unroll
                for (u32 i = 0; i < FUNCTIONS_PER_LANE; i++) minima[i] = smaller(minima[i], functions[i](shingle));
            }
            wave_sync();
        }
#pragma unroll
        for (u32 i = 0; i < FUNCTIONS_PER_LANE; i++) {
            const u32 function = pass_start + i * WAVE + lane_id();
            if (function < function_count) atomicMin(&signatures[row * function_count + function], minima[i]);
        }
    }
}

// A thread takes one band of one row.
KERNEL(256) hash_bands(Settings settings, u32 rows, const u32* signatures, u32* keys) {
    const u32 key = thread_index(), band = key % settings.bands;
    if (key >= rows * settings.bands) return;
    u64 x = mix(2 * band + 1), y = mix(2 * band + 2);
    for (u32 i = 0; i < settings.band_size; i++) {
        const u32 minimum = signatures[key * settings.band_size + i];
        x = mix(x + minimum);
        y = mix(y + minimum);
    }
    keys[3 * key] = u32(x);
    keys[3 * key + 1] = u32(x >> 32);
    keys[3 * key + 2] = u32(y);
}
