// `fasttext`: the mean of the vectors of a row's features, and the output layer. See src/fasttext/gpu/mod.rs.
#include "fasttext_chunk.h"

constexpr u32 THREADS = 128;

struct RowResult {
    u32 label;
    float score;
    u32 ending;
};

struct ChunkResult {
    u32 features, ending;
};

// One wave per chunk. It reads no further than `reach` bytes from the chunk's start.
KERNEL(THREADS, ANY_OCCUPANCY)
sum_chunks(Dictionary dictionary, Ngrams ngrams, Vectors vectors, const u8* bytes, const Chunk* chunks, u32 count,
           u32 reach, float* sums, ChunkResult* results) {
    __shared__ ChunkMemory memories[THREADS / WAVE];
    const u32 index = thread_index() / WAVE;
    if (index >= count) return;
    ChunkMemory& memory = memories[threadIdx.x / WAVE];
    const Chunk chunk = chunks[index];
    const Text text = {bytes, smaller(chunk.row_end, chunk.start + reach)};
    VectorSum sum = {vectors, {memory.queued_rows, 0}, sums + (u64)index * vectors.width, 0};
    sum.clear();

    ChunkReader reader = {chunk, text, memory, sum, 0};
    u32 ending = reader.add_words(dictionary, ngrams, reader.list_words());
    if (ngrams.max_chars > 0) reader.add_unknown_words(ngrams);
    sum.flush();
    if (wave_any(reader.furthest >= text.end) && text.end < chunk.row_end) ending = FOR_HOST;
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
