// Takes the pieces that are too long for a model's kernel to the host, and brings their ids back. A block has one piece.
#include "tokenize_queues.h"

KERNEL(256) gather_pieces(const u8* bytes, const LongPiece* list, u8* gathered) {
    const LongPiece piece = list[blockIdx.x];
    for (u32 i = threadIdx.x; i < piece.len; i += blockDim.x) gathered[piece.gathered_at + i] = bytes[piece.start + i];
}

// Each block has three numbers in `ranges`: a source, its piece's start and a length. Only the order of tokens matters
// from here on, and a piece has no more tokens than bytes, so they take its first positions.
KERNEL(256) place_tokens(const u32* ids, const u32* ranges, Tokens tokens) {
    const u32* range = ranges + 3 * blockIdx.x;
    for (u32 i = threadIdx.x; i < range[2]; i += blockDim.x) put_token(tokens, range[1] + i, ids[range[0] + i]);
}
