// XXH3-128 of each row. src/dedup/keys/device/exact.rs launches these kernels, in the order of this file.
//
// XXH3 cuts a long input into blocks of 16 stripes. Each stripe adds to eight accumulators, which are scrambled after
// each block. What a block adds does not depend on the accumulators, so all blocks are summed at once. Only the
// scrambling goes through a row in order, at one step for each 1,024 bytes.
#include "xxh3.h"

constexpr u32 MAX_SHORT_BYTES = 240;
constexpr u32 STRIPE_BYTES = 64, BLOCK_BYTES = 1024;
constexpr u32 ACCUMULATORS = 8, PAIRS = ACCUMULATORS / 2;
__device__ const u64 INITIAL_ACCUMULATORS[] = {PRIME32_3, PRIME64_1, PRIME64_2, PRIME64_3,
                                               PRIME64_4, PRIME32_2, PRIME64_5, PRIME32_1};

// Where each step reads the secret.
constexpr u32 LAST_STRIPE_SECRET = 121, SCRAMBLE_SECRET = 128, LOW_MERGE_SECRET = 11, HIGH_MERGE_SECRET = 117;

// The rows to hash, which are some of a batch's.
struct BlockedText {
    const u8* bytes;
    const u32* offsets;       // of all the batch's rows
    const u32* batch_rows;    // each one's row in the batch
    const u32* first_blocks;  // rows + 1; a short row has no block
    u32 rows;
    u32 blocks;

    DEVICE Bytes input(u32 row) const { return {bytes, offsets[batch_rows[row]]}; }
    DEVICE u32 len(u32 row) const { return offsets[batch_rows[row] + 1] - offsets[batch_rows[row]]; }
};

// Writes what each block adds to the accumulators. A thread takes two neighbouring ones, which use the same input.
KERNEL(256) sum_stripes(BlockedText text, const u8* secret_bytes, Pair* sums) {
    const u32 block = thread_index() / PAIRS, in_stripe = thread_index() % PAIRS * sizeof(Pair);
    if (block >= text.blocks) return;
    const u32 row = last_at_most(text.rows, block, [&](u32 other) { return text.first_blocks[other]; });
    const Bytes input = text.input(row), secret = {secret_bytes, 0};
    const u32 len = text.len(row), start = (block - text.first_blocks[row]) * BLOCK_BYTES;

    Pair sum = {0, 0};
    const auto add_stripe = [&](u32 at, u32 secret_at) {
        const Pair data = input.read128(at + in_stripe), keyed = data ^ secret.read128(secret_at + in_stripe);
        sum.low += data.high + u32(keyed.low) * (keyed.low >> 32);
        sum.high += data.low + u32(keyed.high) * (keyed.high >> 32);
    };
    // The row's last byte is left to the last stripe, which may overlap the one before it.
    const u32 stripes = smaller(len - 1 - start, BLOCK_BYTES) / STRIPE_BYTES;
    for (u32 stripe = 0; stripe < stripes; stripe++) add_stripe(start + stripe * STRIPE_BYTES, 8 * stripe);
    if (len - start <= BLOCK_BYTES) add_stripe(len - STRIPE_BYTES, LAST_STRIPE_SECRET);
    sums[thread_index()] = sum;
}

// Replaces the sums of each row's last block by the row's final accumulators. A thread takes one accumulator.
KERNEL(256, ANY_OCCUPANCY) scramble_blocks(BlockedText text, const u8* secret_bytes, u64* sums) {
    const u32 row = thread_index() / ACCUMULATORS, index = thread_index() % ACCUMULATORS;
    if (row >= text.rows) return;
    const u32 blocks = text.first_blocks[row + 1] - text.first_blocks[row];
    if (blocks == 0) return;
    const u64 key = Bytes{secret_bytes, SCRAMBLE_SECRET}.read64(8 * index);
    u64* sum = sums + text.first_blocks[row] * ACCUMULATORS + index;
    u64 accumulator = INITIAL_ACCUMULATORS[index];
    // Unrolling lets the loads overlap. Their latency would otherwise set the time of a long row.
#pragma unroll 16
    for (u32 block = 1; block < blocks; block++, sum += ACCUMULATORS) {
        accumulator += *sum;
        accumulator = (accumulator ^ accumulator >> 47 ^ key) * PRIME32_1;
    }
    *sum += accumulator;
}

DEVICE u64 merge_accumulators(const Pair* accumulators, u64 sum, Bytes secret) {
    for (u32 i = 0; i < PAIRS; i++) sum += folded_product(accumulators[i] ^ secret.read128(i * sizeof(Pair)));
    return avalanche(sum);
}

// A thread takes a row: all of a short one, or the accumulators of a long one.
KERNEL(256) finish_hashes(BlockedText text, const u8* secret_bytes, const Pair* sums, Pair* hashes) {
    const u32 row = thread_index();
    if (row >= text.rows) return;
    const u32 len = text.len(row);
    if (len <= MAX_SHORT_BYTES) {
        hashes[row] = hash_short(text.input(row), len, {secret_bytes, 0});
    } else {
        const Pair* accumulators = sums + (text.first_blocks[row + 1] - 1) * PAIRS;
        hashes[row] = {merge_accumulators(accumulators, len * PRIME64_1, {secret_bytes, LOW_MERGE_SECRET}),
                       merge_accumulators(accumulators, ~(len * PRIME64_2), {secret_bytes, HIGH_MERGE_SECRET})};
    }
}
