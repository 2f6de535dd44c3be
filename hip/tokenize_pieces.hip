// Turns pieces into tokens. Most pieces are one token, which a single lookup finds. The others are queued for the
// model's own kernel.
#include "tokenize_queues.h"
#include "tokenize_tables.h"

// --- Whole pieces

constexpr u32 TILE = 4096;
constexpr int LOOKUP_THREADS = TILE / 16;

// Lists the starts of the tile's pieces and the end of the last, as offsets in the tile. Returns the number of pieces.
// The last piece is followed only until it is longer than `max_bytes`.
DEVICE u32 list_pieces(const u32* cuts, u32 len, u32 tile_start, u32 max_bytes, u16* bounds) {
    const u32 own_start = threadIdx.x * 16;
    u32 bits = cuts[(tile_start + own_start) / 32] >> (own_start % 32) & 0xFFFF;
    u32 count;
    u32 piece = block_exclusive_sum<LOOKUP_THREADS>(u32(popc32(bits)), &count);
    for (; bits != 0; bits &= bits - 1) bounds[piece++] = u16(own_start + ctz32(bits));

    const u32 tile_end = tile_start + TILE;
    // The cut at the text's end only ends a piece.
    if (len < tile_end) return count - 1;
    if (threadIdx.x == 0) bounds[count] = u16(next_bit(cuts, tile_end, tile_end + max_bytes + 1) - tile_start);
    return count;
}

DEVICE void list_for_host(const Text& text, const u32* cuts, u32 start, const LongPieces& pieces) {
    const u32 len = piece_length(cuts, start);
    pieces.list[atomicAdd(&pieces.totals[0], 1u)] = {start, len, row_at(text, start), atomicAdd(&pieces.totals[1], len)};
}

// Writes the id of each piece that is one token, and queues the others. Each of them has a token at its start. The pieces
// that are too long are listed for the host instead.
KERNEL(256) look_up(Text text, const u32* cuts, PieceTable table, Tokens tokens, Queues queues, LongPieces long_pieces) {
    __shared__ u16 bounds[TILE + 1];
    // First the number of the tile's pieces for each queue, and then where in `queues.starts` the next one goes.
    __shared__ u32 cursors[QUEUES];
    __shared__ u32 skipped[TILE / 32];
    // Which pieces to queue: 16 bits for each thread, which has at most 16 pieces. A list for each queue would nearly
    // double the block's shared memory, and takes 13 to 17% longer on an H100.
    __shared__ u32 missed[TILE / 32];
    if (threadIdx.x < TILE / 32) missed[threadIdx.x] = 0;
    const u32 tile_start = blockIdx.x * TILE;
    if (threadIdx.x < QUEUES) cursors[threadIdx.x] = 0;
    if (threadIdx.x < TILE / 32) skipped[threadIdx.x] = tokens.added ? tokens.added[tile_start / 32 + threadIdx.x] : 0;
    const u32 count = list_pieces(cuts, text.len, tile_start, queues.max_bytes, bounds);
    __syncthreads();

    for (u32 piece = threadIdx.x; piece < count; piece += LOOKUP_THREADS) {
        const u32 offset = bounds[piece], len = bounds[piece + 1] - offset, start = tile_start + offset;
        if (is_added(tokens, start)) continue;
        const u32 id = len <= MAX_LOOKUP_BYTES ? find_piece(table, text.bytes, start, len) : NO_TOKEN;
        if (id == SKIPPED) {
            set_bit(skipped, offset);
        } else if (id != NO_TOKEN) {
            store_id(tokens.ids, tokens.wide, start, id);
        } else if (len == 1) {
            leave_to_host(text, start);
        } else if (len > queues.max_bytes) {
            set_bit(skipped, offset);
            list_for_host(text, cuts, start, long_pieces);
        } else {
            atomicAdd(&cursors[queue_for(len)], 1u);
            set_bit(missed, threadIdx.x * 16 + piece / LOOKUP_THREADS);
        }
    }
    __syncthreads();

    if (threadIdx.x < QUEUES && cursors[threadIdx.x] != 0) {
        const u32 queue = threadIdx.x;
        cursors[queue] = queue_start(text.len, queue) + atomicAdd(&queues.lens[queue], cursors[queue]);
    }
    if (threadIdx.x < TILE / 32) {
        const u32 word = tile_start / 32 + threadIdx.x;
        const u32 text_end = word == text.len / 32 ? 1u << (text.len % 32) : 0;
        atomicOr(&tokens.starts[word], cuts[word] & ~skipped[threadIdx.x] & ~text_end);
    }
    __syncthreads();

    for (u32 own = missed[threadIdx.x / 2] >> threadIdx.x % 2 * 16 & 0xFFFF; own != 0; own &= own - 1) {
        const u32 piece = ctz32(own) * LOOKUP_THREADS + threadIdx.x;
        const u32 offset = bounds[piece], len = bounds[piece + 1] - offset;
        queues.starts[atomicAdd(&cursors[queue_for(len)], 1u)] = tile_start + offset;
    }
}

// --- Byte-pair encoding
//
// A symbol is a byte, or 256 plus the rank of the merge that makes it. So the lowest result is the next merge.

struct Merges {
    PairTable pairs;
    const u32* byte_pairs;  // the result for two bytes, by their little-endian value
    const u32* token_of;    // by symbol
};

constexpr int MERGE_THREADS = 128;
constexpr int MERGE_QUEUES = 8;
constexpr u32 MAX_MERGE_BYTES = 4 << (MERGE_QUEUES - 1);
// A wave has just enough cells for the longest piece, in 4 KiB of shared memory at either wave size. Packing a key and
// a symbol into one word would halve that, but makes `merge` 7 to 11% slower on an H100.
constexpr u32 LANE_CELLS = MAX_MERGE_BYTES / WAVE;
// The last queue whose pieces fit in one lane.
constexpr u32 ONE_LANE_QUEUE = WAVE == 64 ? 1 : 2;
static_assert(4 << ONE_LANE_QUEUE == LANE_CELLS, "the longest pieces of that queue fill a lane");

// A key has the result of merging a symbol with the next one in its high bits, and the position in its low 10. So the
// smallest key is the next merge, and the leftmost if several have that rank.
constexpr u32 NO_MERGE = NO_SYMBOL << 10;
constexpr u32 NO_START = ~0u;

// A piece in shared memory, with a cell for each byte. Each lane has LANE_CELLS cells, all in its own bank.
struct Piece {
    u32* keys;     // NO_START where no symbol starts
    u32* symbols;  // at a symbol's first and last byte: its length, above 21 bits for the symbol
    u32 start, len;

    DEVICE u32& key(u32 at) const { return keys[at % LANE_CELLS * WAVE + at / LANE_CELLS]; }
    DEVICE u32& symbol(u32 at) const { return symbols[at % LANE_CELLS * WAVE + at / LANE_CELLS]; }
};

DEVICE u32 length_of(u32 symbol) { return symbol >> 21; }

// Fills the cells of one of the piece's lanes with single bytes. `sublane` counts from the piece's first lane.
template <int CELLS>
DEVICE void load_piece(const Piece& piece, u32 sublane, const u8* bytes, const u32* byte_pairs) {
    const u32 first = sublane * LANE_CELLS;
    u32 words[CELLS / 4 + 1] = {};
    if (first < piece.len) load_words(bytes, piece.start + first, words);
#pragma unroll
    for (int i = 0; i < CELLS; i++) {
        const u32 at = first + i;
        const u32 pair = funnel_right(words[i / 4], words[i / 4 + 1], i % 4 * 8) & 0xFFFF;
        const u32 result = at + 1 < piece.len ? byte_pairs[pair] : NO_SYMBOL;
        piece.keys[i * WAVE + sublane] = at < piece.len ? result << 10 | at : NO_START;
        piece.symbols[i * WAVE + sublane] = 1u << 21 | (pair & 0xFF);
    }
}

DEVICE void merge_once(const Piece& piece, u32 key, const PairTable& pairs) {
    const u32 left = key & 0x3FF, merged = key >> 10;
    const u32 right = left + length_of(piece.symbol(left));
    const u32 end = right + length_of(piece.symbol(right));
    const bool has_before = left > 0, has_after = end < piece.len;
    const u32 before = has_before ? piece.symbol(left - 1) : 0;
    const u32 after = has_after ? piece.symbol(end) : 0;

    PairProbe with_before = {}, with_after = {};
    if (has_before) with_before = start_probe(pairs, before & NO_SYMBOL, merged);
    if (has_after) with_after = start_probe(pairs, merged, after & NO_SYMBOL);

    piece.symbol(left) = piece.symbol(end - 1) = (end - left) << 21 | merged;
    piece.key(right) = NO_START;
    piece.key(left) = (has_after ? finish_probe(with_after) : NO_SYMBOL) << 10 | left;
    if (has_before) {
        const u32 at = left - length_of(before);
        piece.key(at) = finish_probe(with_before) << 10 | at;
    }
}

// A symbol with no token is the start of a character outside the vocabulary, and gives the tokens of its bytes.
DEVICE void fall_back_to_bytes(const Text& text, const Merges& merges, const Tokens& tokens, u32 start, u32 len) {
    for (u32 at = start; at < start + len; at++) {
        const u32 id = merges.token_of[text.bytes[at]];
        if (id == NO_TOKEN) leave_to_host(text, at);
        put_token(tokens, at, id);
    }
}

template <int CELLS>
DEVICE void write_tokens(const Piece& piece, u32 sublane, const Text& text, const Merges& merges, const Tokens& tokens) {
    const u32 first = piece.start + sublane * LANE_CELLS;
    u32 ids[CELLS];
    u32 starts = 0, unknown = 0;
#pragma unroll
    for (int i = 0; i < CELLS; i++) {
        const bool is_start = piece.keys[i * WAVE + sublane] != NO_START;
        ids[i] = is_start ? merges.token_of[piece.symbols[i * WAVE + sublane] & NO_SYMBOL] : 0;
        starts |= u32(is_start) << i;
    }
#pragma unroll
    for (int i = 0; i < CELLS; i++) {
        if (starts >> i & 1) store_id(tokens.ids, tokens.wide, first + i, ids[i]);
        unknown |= u32(ids[i] == NO_TOKEN) << i;
    }
    const u64 bits = u64(starts) << (first % 32);
    if (u32(bits) != 0) atomicOr(&tokens.starts[first / 32], u32(bits));
    if (bits >> 32 != 0) atomicOr(&tokens.starts[first / 32 + 1], u32(bits >> 32));

    for (; unknown != 0; unknown &= unknown - 1) {
        const u32 i = ctz32(unknown);
        fall_back_to_bytes(text, merges, tokens, first + i, length_of(piece.symbols[i * WAVE + sublane]));
    }
}

// The base-2 logarithm of the number of lanes that a piece of queue k needs for its cells.
DEVICE u32 lanes_log(u32 k) { return k > ONE_LANE_QUEUE ? k - ONE_LANE_QUEUE : 0; }

// A task is as many pieces of one queue as a wave has lanes for.
DEVICE u32 task_count(const Queues& queues, u32 k) { return ((queues.lens[k] << lanes_log(k)) + WAVE - 1) / WAVE; }

// Merges the pieces of one task of queue k. The lanes of a piece search it together.
template <int CELLS>
DEVICE void merge_task(const Text& text, const u32* cuts, const Merges& merges, const Tokens& tokens,
                       const Queues& queues, u32 k, u32 task, u32* cells) {
    const u32 lanes = 1u << lanes_log(k), sublane = lane_id() & (lanes - 1);
    const u32 index = (task * WAVE + lane_id()) >> lanes_log(k);
    u32* const own = cells + (lane_id() - sublane);
    Piece piece = {own, own + LANE_CELLS * WAVE, 0, 0};
    if (index < queues.lens[k]) {
        piece.start = queues.starts[queue_start(text.len, k) + index];
        piece.len = piece_length(cuts, piece.start);
    }
    load_piece<CELLS>(piece, sublane, text.bytes, merges.byte_pairs);
    while (true) {
        wave_sync();
        u32 next = NO_START;
#pragma unroll
        for (int i = 0; i < CELLS; i++) next = smaller(next, piece.keys[i * WAVE + sublane]);
        if (lanes == WAVE) {
            next = wave_min(next);
        } else {
            for (u32 step = 1; step < lanes; step *= 2) next = smaller(next, wave_shfl_xor(next, step));
        }
        wave_sync();
        if (!wave_any(next < NO_MERGE)) break;
        if (next < NO_MERGE && sublane == 0) merge_once(piece, next, merges.pairs);
    }
    write_tokens<CELLS>(piece, sublane, text, merges, tokens);
}

// The tasks of all queues form one list, which the waves take in turn. A long piece needs hundreds of dependent steps,
// so the longest go first, each to a different wave, and the many short ones hide their latency.
KERNEL(128) merge(Text text, const u32* cuts, Merges merges, Tokens tokens, Queues queues) {
    __shared__ u32 block_cells[2 * LANE_CELLS * MERGE_THREADS];
    u32* const cells = block_cells + threadIdx.x / WAVE * (2 * LANE_CELLS * WAVE);
    const u32 waves = gridDim.x * (MERGE_THREADS / WAVE);
    u32 task = thread_index() / WAVE;
    for (int k = MERGE_QUEUES - 1; k >= 0; k--) {
        const u32 tasks = task_count(queues, k);
        for (; task < tasks; task += waves) {
            if (k == 0) {
                merge_task<4>(text, cuts, merges, tokens, queues, 0, task, cells);
            } else if (k == 1) {
                merge_task<8>(text, cuts, merges, tokens, queues, 1, task, cells);
            } else {
                merge_task<LANE_CELLS>(text, cuts, merges, tokens, queues, k, task, cells);
            }
        }
        task -= tasks;
    }
}

// --- WordPiece

struct WordPieces {
    Trie trie;
    u32 continuing_root;  // the node of the prefix `##`
    u32 max_chars;
    u32 unk;
    u32 unused;
};

// Writes the word's tokens. If it returns false, the caller must clear the starts that it set before `reached`.
DEVICE bool match_word(const Text& text, const WordPieces& model, const Tokens& tokens, u32 end, u32& reached) {
    Trie trie = model.trie;
    while (reached < end) {
        const Match match = longest_match(trie, text.bytes, reached, [end](u32 at) { return at < end; });
        if (match.len == 0) return false;
        store_id(tokens.ids, tokens.wide, reached, match.value);
        if (trie.root == model.continuing_root) set_bit(tokens.starts, reached);
        reached += match.len;
        trie.root = model.continuing_root;
    }
    return true;
}

DEVICE u32 count_chars(const u8* bytes, u32 start, u32 end) {
    u32 chars = 0;
    for (u32 at = start; at < end; at++) chars += !is_continuation(bytes[at]);
    return chars;
}

KERNEL(256) word_pieces(Text text, const u32* cuts, WordPieces model, Tokens tokens, Queues queues) {
    for_each_queued(text, cuts, queues, [&](u32 start, u32 end) {
        const bool fits = end - start <= model.max_chars || count_chars(text.bytes, start, end) <= model.max_chars;
        u32 reached = start;
        if (fits && match_word(text, model, tokens, end, reached)) return;
        store_id(tokens.ids, tokens.wide, start, model.unk);
        for (u32 at = start + 1; at < reached; at++) atomicAnd(&tokens.starts[at / 32], ~(1u << (at % 32)));
    });
}
