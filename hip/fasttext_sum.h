// `fasttext`: how a wave adds up the vectors of features. The order of the additions depends only on the row's text.
#pragma once
#include "common.h"

// The number of values that a lane loads before it uses any, so that the loads overlap.
#ifndef SUM_LOADS
#define SUM_LOADS 8
#endif
// The number of rows of the matrix that a wave collects before it adds them.
#ifndef QUEUE_ROWS
#define QUEUE_ROWS 256
#endif

// Sums `count` rows of `width` values. `row(i)` points to one, and `put(column, sum)` is called once for each column,
// always by the same lane. Narrow rows are shared among teams of lanes, so that a wave loads several at once.
template <class Sum, class Row, class Put> DEVICE void sum_columns(u32 count, u32 width, Row row, Put put) {
    const u32 team_bits = 32 - clz32(smaller(width, WAVE) - 1);
    const u32 team_lanes = 1 << team_bits, teams = WAVE >> team_bits;
    for (u32 first = 0; first < width; first += team_lanes) {
        const u32 column = smaller(first + (lane_id() & (team_lanes - 1)), width - 1);
        Sum sum = 0;
        for (u32 done = lane_id() >> team_bits; done < count; done += teams * SUM_LOADS) {
            float values[SUM_LOADS];
#pragma unroll
            for (u32 i = 0; i < SUM_LOADS; i++) values[i] = row(smaller(done + i * teams, count - 1))[column];
#pragma unroll
            for (u32 i = 0; i < SUM_LOADS; i++) sum += done + i * teams < count ? values[i] : 0.0f;
        }
        for (u32 mask = team_lanes; mask < WAVE; mask *= 2) sum += wave_shfl_xor(sum, mask);
        if (first + lane_id() < width) put(column, sum);
    }
}

// A list in shared memory that the lanes of one wave fill together.
template <class T> struct WaveList {
    T* items;
    u32 len;

    DEVICE void push(T item, bool has_one) {
        const LaneMask pushing = wave_ballot(has_one);
        if (has_one) items[len + mask_count(pushing & lanes_below())] = item;
        len += mask_count(pushing);
    }
};

// The vectors of the words, and then those of the n-grams.
struct Vectors {
    const float* values;
    u32 width;
};

// One wave's running sum. All of its lanes must call each function together.
struct VectorSum {
    Vectors vectors;
    // The rows that are still to be added, with room for QUEUE_ROWS.
    WaveList<u32> queue;
    float* totals;
    // The features that this lane has added.
    u32 features;

    DEVICE void clear() {
        for (u32 column = lane_id(); column < vectors.width; column += WAVE) totals[column] = 0;
    }

    // Adds a row of the matrix that stands for `count` features. With a count of 0, this lane adds nothing.
    DEVICE void add(u32 row, u32 count) {
        queue.push(row, count > 0);
        features += count;
        if (queue.len > QUEUE_ROWS - WAVE) flush();
    }

    DEVICE void flush() {
        wave_sync();
        sum_columns<float>(
            queue.len, vectors.width, [&](u32 i) { return vectors.values + (u64)queue.items[i] * vectors.width; },
            [&](u32 column, float sum) { totals[column] += sum; });
        wave_sync();
        queue.len = 0;
    }
};
