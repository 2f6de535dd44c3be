// `fasttext`: the mean of the vectors of a row's features, and the output layer. See src/fasttext/gpu/mod.rs.
#include "fasttext_ngrams.h"

constexpr u32 THREADS = 128;

// A part of a row. It has the words that start in it, with all of their n-grams. A row's last chunk also has the
// position `row_end`, where the `</s>` that ends each row starts.
struct Chunk {
    u32 row_start, row_end, start;
};

// How a chunk or a row ended: with more to come, at the row's end, at a `</s>` in the text, or out of the wave's reach.
enum : u32 { CONTINUES, COMPLETE, STOPPED_EARLY, FOR_HOST };

struct ChunkResult {
    u32 features, ending;
};

struct RowResult {
    u32 label;
    float score;
    u32 ending;
};

// One wave per chunk, and one lane per byte. A lane where a word starts reads that word. The character n-grams of a
// word that is not in the dictionary are shared out: the first lane takes those that begin with `<`, and each later
// lane takes those that begin at the byte before its own.
//
// `chunk_bytes` is a multiple of WAVE. A wave reads no further than `reach` bytes from its chunk's start.
KERNEL(THREADS)
sum_chunks(Dictionary dictionary, Ngrams ngrams, Vectors vectors, const u8* bytes, const Chunk* chunks, u32 count,
           u32 chunk_bytes, u32 reach, float* sums, ChunkResult* results) {
    __shared__ u32 queues[THREADS / WAVE][QUEUE_ROWS];
    const u32 index = thread_index() / WAVE;
    if (index >= count) return;
    const Chunk chunk = chunks[index];
    const Text text = {bytes, smaller(chunk.row_end, chunk.start + reach)};
    VectorSum sum = {vectors, queues[threadIdx.x / WAVE], 0, sums + (u64)index * vectors.width, 0};
    sum.clear();

    const u32 chunk_end = chunk.start + chunk_bytes;
    u32 ending = CONTINUES, furthest = 0;
    // Whether the byte before `first` is in an unknown word of this chunk.
    bool in_unknown = false;
    for (u32 first = chunk.start; ending == CONTINUES && (first < chunk_end || in_unknown); first += WAVE) {
        const u32 at = first + lane_id();
        const bool at_space = is_space(byte_at(text, at));
        const bool follows_space = at == chunk.row_start || is_space(byte_at(text, at - 1));
        const bool starts_word = first < chunk_end && (at == chunk.row_end || (follows_space && !at_space));
        Word word = {};
        if (starts_word) word = read_word(dictionary, text, at);
        const u32 last_lane = mask_first(wave_ballot(word.ends_row));
        if (last_lane < WAVE) ending = first + last_lane == chunk.row_end ? COMPLETE : STOPPED_EARLY;
        const bool is_in_row = lane_id() <= last_lane;
        const bool has_word = starts_word && is_in_row && !word.is_label;

        sum.add(word.id, has_word && word.id != NONE ? dictionary.entries[word.id].features : 0);
        furthest = larger(furthest, add_word_ngrams(sum, ngrams, dictionary, text, word, has_word));
        if (ngrams.max_chars == 0) continue;

        // A byte is in an unknown word if such a word's start is nearer before it than any space.
        const bool is_unknown = has_word && word.id == NONE && !word.ends_row;
        const LaneMask unknown = wave_ballot(is_unknown), spaces = wave_ballot(at_space);
        const auto ends_in_unknown = [&](LaneMask lanes) {
            return (unknown | spaces) & lanes ? (unknown & lanes) > (spaces & lanes) : in_unknown;
        };
        const bool follows_unknown = is_in_row && ends_in_unknown(lanes_below());
        in_unknown = ends_in_unknown(~(LaneMask)0);
        const u32 start = follows_unknown ? at - 1 : at;
        furthest = larger(furthest, add_char_ngrams(sum, ngrams, text, start, is_unknown, is_unknown || follows_unknown));
    }
    sum.flush();
    if (wave_any(furthest >= text.end) && text.end < chunk.row_end) ending = FOR_HOST;
    const u32 features = wave_sum(sum.features);
    if (lane_id() == 0) results[index] = {features, ending};
}

// One wave per row. It takes the row's chunks up to the first that ends it. A row with no feature gets the label NONE.
KERNEL(THREADS)
average_chunks(const u32* first_chunks, u32 rows, u32 width, const float* sums, const ChunkResult* chunks, float* means,
               RowResult* results) {
    const u32 row = thread_index() / WAVE;
    if (row >= rows) return;
    const u32 first = first_chunks[row], available = first_chunks[row + 1] - first;
    u32 count = 0, ending = CONTINUES;
    u64 features = 0;
    while (ending == CONTINUES && count < available) {
        ChunkResult chunk = {0, CONTINUES};
        if (count + lane_id() < available) chunk = chunks[first + count + lane_id()];
        const u32 last_lane = smaller(mask_first(wave_ballot(chunk.ending != CONTINUES)), WAVE - 1);
        if (lane_id() <= last_lane) features += chunk.features;
        ending = wave_shfl(chunk.ending, last_lane);
        count = smaller(count + last_lane + 1, available);
    }
    features = wave_sum(features);
    const double scale = features > 0 ? 1.0 / features : 0;
    sum_columns<double>(
        count, width, [&](u32 i) { return sums + (u64)(first + i) * width; },
        [&](u32 column, double sum) { means[(u64)row * width + column] = (float)(sum * scale); });
    if (lane_id() == 0) results[row] = {features > 0 ? 0 : NONE, 0, ending};
}

enum : u32 { SOFTMAX, HIERARCHICAL, ONE_VS_ALL };

// See src/fasttext/output.rs, and src/fasttext/tree.rs for `parents`.
struct OutputLayer {
    // Transposed: a row for each dimension, and a column for each label.
    const float* weights;
    const u32* parents;
    u32 labels, loss;
};

constexpr float LOG_GUARD = 1e-5f;

DEVICE float sigmoid(float logit) { return 1 / (1 + expf(-logit)); }

DEVICE float activate(float logit, u32 loss) {
    if (loss == SOFTMAX) return logit;
    if (loss == HIERARCHICAL) return sigmoid(logit);
    return logit < -8 ? 0 : logit > 8 ? 1 : sigmoid(floorf(logit * 32) / 32);
}

// `TILE_ROWS` in src/fasttext/gpu/mod.rs.
constexpr u32 TILE_ROWS = 8;

// A thread computes one output for TILE_ROWS rows, and so loads each weight once for them all. A BLAS library would
// pick its order of additions by the number of rows, which would make a row's score depend on its batch.
KERNEL(THREADS) apply_layer(OutputLayer layer, const float* means, u32 rows, u32 width, float* outputs) {
    const u32 first = thread_index() / layer.labels * TILE_ROWS, label = thread_index() % layer.labels;
    if (first >= rows) return;
    float logits[TILE_ROWS] = {};
    for (u32 column = 0; column < width; column++) {
        const float weight = layer.weights[(u64)column * layer.labels + label];
#pragma unroll
        for (u32 i = 0; i < TILE_ROWS; i++) {
            logits[i] = fmaf(weight, means[smaller(first + i, rows - 1) * width + column], logits[i]);
        }
    }
#pragma unroll
    for (u32 i = 0; i < TILE_ROWS; i++) {
        if (first + i < rows) outputs[(u64)(first + i) * layer.labels + label] = activate(logits[i], layer.loss);
    }
}

// What labels are compared by: the probability, or for a softmax the logit.
DEVICE float merit(OutputLayer layer, const float* outputs, u32 label) {
    if (layer.loss != HIERARCHICAL) return outputs[label];
    float probability = 1;
    for (u32 node = label; node != 2 * layer.labels - 2;) {
        const u32 parent = layer.parents[node];
        const float second = outputs[parent / 2];
        probability *= (parent % 2 ? second : 1 - second) + LOG_GUARD;
        node = layer.labels + parent / 2;
    }
    return probability;
}

// One wave per row. It finds the last of the best labels, and the probability of `scored`, or of the best for NONE.
KERNEL(THREADS) choose_labels(OutputLayer layer, const float* all_outputs, u32 rows, u32 scored, RowResult* results) {
    const u32 row = thread_index() / WAVE;
    if (row >= rows) return;
    const float* outputs = all_outputs + (u64)row * layer.labels;
    float own_best = -3e38f;
    u32 own_label = 0;
    for (u32 label = lane_id(); label < layer.labels; label += WAVE) {
        const float value = merit(layer, outputs, label);
        if (value >= own_best) own_best = value, own_label = label;
    }
    const float best = wave_max(own_best);
    const u32 best_label = wave_max(own_best == best ? own_label : 0);

    float score = scored == NONE ? best : merit(layer, outputs, scored);
    if (layer.loss == SOFTMAX) {
        float total = 0;
        for (u32 label = lane_id(); label < layer.labels; label += WAVE) total += expf(outputs[label] - best);
        score = expf(score - best) / wave_sum(total);
    }
    if (layer.loss != HIERARCHICAL) score += LOG_GUARD;
    if (lane_id() == 0 && results[row].label != NONE) {
        results[row].label = best_label;
        results[row].score = score < 1 ? score : 1;
    }
}
