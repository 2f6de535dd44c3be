// Unigram: a thread finds the tokens with the best total score for a piece, by the Viterbi algorithm. It adds the same
// doubles in the same order as src/tokenizer/cpu/unigram.rs, so the two break ties alike.
#include "tokenize_queues.h"
#include "tokenize_tables.h"

constexpr u32 MAX_TOKEN_BYTES = 64;

struct Unigram {
    Trie trie;
    const double* scores;  // by id
    double unknown_score;
    u32 unk;
    u32 unused;
};

// The best paths through one piece. The last token of the best path to a position has its id in `tokens` and its length
// in `last_lens`, both at its own last byte.
struct Paths {
    const Tokens& tokens;
    u8* last_lens;
    double* scores;  // a ring of the positions that a token can still reach, counted from `origin`
    u32 origin;
    u32 reached;     // no path ends beyond this position

    DEVICE double& score(u32 at) const { return scores[(at - origin) % MAX_TOKEN_BYTES]; }

    // If two scores are equal the first offer stays, which is the longer token.
    DEVICE void offer(u32 start, u32 end, u32 id, double total) {
        for (; reached < end; reached++) score(reached + 1) = NO_PATH;
        if (total <= score(end)) return;
        score(end) = total;
        store_id(tokens.ids, tokens.wide, end - 1, id);
        last_lens[end - 1] = u8(end - start);
    }

    // The loader refuses scores whose sums could come near this.
    static constexpr double NO_PATH = -1e300;
};

// Walks the trie from each character. That is one loop and not two, so that no lane waits for another's longer walk.
DEVICE void find_best_paths(const u8* bytes, const Unigram& model, u32 end, Paths& paths) {
    const Trie& trie = model.trie;
    const u32 root_base = trie.nodes[trie.root].x;
    u32 start = paths.origin, next_start = start + utf8_length(bytes[start]);
    u32 at = start, node = trie.root, base = root_base;
    double so_far = 0;
    bool is_known = false;
    while (start < end) {
        const u32 child = smaller(base + bytes[at], trie.len);
        const uint4 entry = trie.nodes[child];
        if (at < end && entry.y == node) {
            at++;
            node = child;
            base = entry.x;
            if (entry.z != NO_TOKEN) {
                paths.offer(start, at, entry.z, model.scores[entry.z] + so_far);
                is_known |= at == next_start;
            }
        } else {
            if (!is_known) paths.offer(start, next_start, model.unk, model.unknown_score + so_far);
            at = start = next_start;
            next_start += utf8_length(bytes[start]);
            node = trie.root;
            base = root_base;
            so_far = paths.score(start);
            is_known = false;
        }
    }
}

// Follows the best path back from the piece's end, and moves each id to its token's first byte.
DEVICE void write_tokens(const u8* bytes, const Unigram& model, u32 end, const Paths& paths) {
    const Tokens& tokens = paths.tokens;
    for (u32 at = end; at > paths.origin;) {
        u32 id = load_id(tokens, at - 1);
        at -= paths.last_lens[at - 1];
        if (id == model.unk) {
            // Consecutive unknown characters become one token, which is `unk` unless the vocabulary has their text.
            if (at > paths.origin && load_id(tokens, at - 1) == model.unk) continue;
            const Match match = longest_match(model.trie, bytes, at, [end](u32 to) { return to < end; });
            if (match.len == end - at) id = match.value;
        }
        put_token(tokens, at, id);
        end = at;
    }
}

// `last_lens` has room for a byte for each byte of the text.
KERNEL(128) best_paths(Text text, const u32* cuts, Unigram model, Tokens tokens, Queues queues, u8* last_lens) {
    double scores[MAX_TOKEN_BYTES];
    for_each_queued(text, cuts, queues, [&](u32 start, u32 end) {
        Paths paths = {tokens, last_lens, scores, start, start};
        find_best_paths(text.bytes, model, end, paths);
        write_tokens(text.bytes, model, end, paths);
    });
}
