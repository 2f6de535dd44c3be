// The first and last steps of tokenizing: marking the rows, and packing their tokens into one array.
#include "tokenize.h"

// Sets the bit of each row's start, and of the text's end.
KERNEL(256) mark_rows(Text text) {
    const u32 row = thread_index();
    if (row <= text.rows) set_bit(text.row_starts, text.offsets[row]);
}

// An exclusive scan of `len` values, which also writes their total after them. It is launched with one block.
KERNEL(1024, ANY_OCCUPANCY) prefix_sums(u32* values, u32 len) {
    constexpr u32 PER_THREAD = 8;
    u32 carried = 0;
    for (u32 round = 0; round <= len; round += 1024 * PER_THREAD) {
        const u32 first = round + threadIdx.x * PER_THREAD;
        u32 own[PER_THREAD], sum = 0, total;
#pragma unroll
        for (u32 i = 0; i < PER_THREAD; i++) {
            own[i] = first + i < len ? values[first + i] : 0;
            sum += own[i];
        }
        sum = carried + block_exclusive_sum<1024>(sum, &total);
#pragma unroll
        for (u32 i = 0; i < PER_THREAD; i++) {
            if (first + i <= len) values[first + i] = sum;
            sum += own[i];
        }
        carried += total;
        __syncthreads();
    }
}

constexpr u32 TILE = 2048;

// For each tile, writes its number of tokens and the row that it starts in. The row is also written for one tile past
// the last.
KERNEL(64) count_tokens(Text text, Tokens tokens, u32 tiles, u32* tile_tokens, u32* tile_rows) {
    const u32 tile = thread_index();
    if (tile > tiles) return;
    tile_rows[tile] = row_at(text, tile * TILE);
    if (tile == tiles) return;
    const uint4* quads = reinterpret_cast<const uint4*>(tokens.starts) + tile * (TILE / 128);
    u32 count = 0;
#pragma unroll
    for (u32 i = 0; i < TILE / 128; i++) {
        const uint4 quad = quads[i];
        count += popc32(quad.x) + popc32(quad.y) + popc32(quad.z) + popc32(quad.w);
    }
    tile_tokens[tile] = count;
}

// Stores in each row's state the number of tokens before the row.
KERNEL(64) find_first_tokens(Text text, Tokens tokens, const u32* tile_firsts) {
    const u32 row = thread_index();
    if (row > text.rows) return;
    const u32 at = text.offsets[row];
    u32 first = tile_firsts[at / TILE] + popc32(tokens.starts[at / 32] & ((1u << (at % 32)) - 1));
#pragma unroll 8
    for (u32 word = at / TILE * (TILE / 32); word < at / 32; word++) first += popc32(tokens.starts[word]);
    text.row_states[row] = (text.row_states[row] & ROW_FOR_HOST) | first;
}

// The finished column.
struct Packed {
    void* ids;
    const u32* offsets;      // rows + 1
    const u32* special_ids;  // the prefix, then the suffix
    u32 prefix_len;
    u32 suffix_len;
    u64 wide;
};

// Gathers the ids of the tile's tokens, in order, and returns their number.
DEVICE u32 gather_tile(const Tokens& tokens, u32* gathered) {
    const u32 index = thread_index();
    const u32 starts = reinterpret_cast<const u8*>(tokens.starts)[index];
    const uint4* quads = static_cast<const uint4*>(tokens.ids);
    uint4 a = {}, b = {};
    if (starts != 0 && tokens.wide) {
        a = quads[2 * index];
        b = quads[2 * index + 1];
    } else if (starts != 0) {
        const uint4 pairs = quads[index];
        a = {pairs.x & 0xFFFF, pairs.x >> 16, pairs.y & 0xFFFF, pairs.y >> 16};
        b = {pairs.z & 0xFFFF, pairs.z >> 16, pairs.w & 0xFFFF, pairs.w >> 16};
    }
    const u32 ids[8] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
    u32 count;
    u32 position = block_exclusive_sum<TILE / 8>(u32(popc32(starts)), &count);
#pragma unroll
    for (int i = 0; i < 8; i++) {
        if (starts >> i & 1) gathered[position++] = ids[i];
    }
    __syncthreads();
    return count;
}

// Moves each token to its position in its row, unless the row is truncated before it or was encoded on the host.
KERNEL(256) pack(const u32* row_states, Tokens tokens, const u32* tile_firsts, const u32* tile_rows, Packed packed) {
    __shared__ u32 gathered[TILE];
    const u32 first = tile_firsts[blockIdx.x];
    const u32 first_row = tile_rows[blockIdx.x], last_row = tile_rows[blockIdx.x + 1];
    const u32 count = gather_tile(tokens, gathered);
    const auto first_token = [&](u32 i) { return row_states[first_row + i] & ROW_FIRST_TOKEN; };
    for (u32 i = threadIdx.x; i < count; i += blockDim.x) {
        const u32 row = first_row + last_at_most(last_row - first_row + 1, first + i, first_token);
        const u32 state = row_states[row];
        const u32 position = packed.offsets[row] + packed.prefix_len + (first + i - (state & ROW_FIRST_TOKEN));
        if (!(state & ROW_FOR_HOST) && position + packed.suffix_len < packed.offsets[row + 1]) {
            store_id(packed.ids, packed.wide, position, gathered[i]);
        }
    }
}

// Writes the special tokens around each row. It runs only if there are some, so only null rows are empty.
KERNEL(256) frame_rows(Packed packed, u32 rows) {
    const u32 row = thread_index();
    if (row >= rows) return;
    const u32 start = packed.offsets[row], end = packed.offsets[row + 1];
    if (start == end) return;
    for (u32 i = 0; i < packed.prefix_len + packed.suffix_len; i++) {
        const u32 position = i < packed.prefix_len ? start + i : end - packed.suffix_len + (i - packed.prefix_len);
        store_id(packed.ids, packed.wide, position, packed.special_ids[i]);
    }
}

// Copies the ids that the host made. Each block has three numbers in `ranges`: a source, a target and a length.
KERNEL(256) splice(const u32* ids, const u32* ranges, Packed packed) {
    const u32* range = ranges + 3 * blockIdx.x;
    for (u32 i = threadIdx.x; i < range[2]; i += blockDim.x) store_id(packed.ids, packed.wide, range[1] + i, ids[range[0] + i]);
}
