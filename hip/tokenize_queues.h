// The pieces that are not one token, as `look_up` queues them for a model's kernel. The queues are by length, so that
// the lanes of a wave have about the same amount of work.
#pragma once
#include "tokenize.h"

// Queue k has the pieces of up to 4 << k bytes.
constexpr int QUEUES = 11;

struct Queues {
    u32* starts;    // the queues, end to end: QUEUES more entries than the text has bytes
    u32* lens;      // QUEUES
    u32 max_bytes;  // the longest piece that the model's kernel takes
    u32 unused;
};

// Where a queue starts in the array for `bytes` of text. That much text holds at most `bytes >> (k + 1)` whole pieces
// of queue k, and the start of one more.
DEVICE u32 queue_start(u32 bytes, u32 queue) { return bytes - (bytes >> queue) + queue; }

DEVICE u32 queue_for(u32 len) { return 30 - clz32((len - 1) | 3); }

DEVICE u32 piece_length(const u32* cuts, u32 start) { return next_bit(cuts, start + 1, ~0u) - start; }

// Calls `encode(start, end)` for this thread's share of the pieces. All queues form one list, longest first, which the
// threads take in turn.
template <class Encode> DEVICE void for_each_queued(const Text& text, const u32* cuts, const Queues& queues, Encode encode) {
    u32 index = thread_index();
    for (int k = QUEUES - 1; k >= 0; index -= queues.lens[k--]) {
        for (; index < queues.lens[k]; index += gridDim.x * blockDim.x) {
            const u32 start = queues.starts[queue_start(text.len, k) + index];
            encode(start, start + piece_length(cuts, start));
        }
    }
}

// A piece that is too long for the model's kernel. The host encodes it.
struct LongPiece {
    u32 start, len, row;
    u32 gathered_at;  // its position among the bytes of all the long pieces
};

struct LongPieces {
    LongPiece* list;
    u32* totals;  // the number of pieces, and of their bytes
};
