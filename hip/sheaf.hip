// `sheaf`: one wave computes each residual. Then one thread computes each row's summary, and each glued value.
// For cuts, `cut_means` first makes the vectors that are compared.
#include "sheaf_metric.h"

// Which sections of a row are compared: just the two operands, or pairs of the sections that follow them. It is
// `Pairing` in src/stages/tensor/sheaf/overlap.rs.
enum : u32 { SINGLE, CHAIN, ALL, IN_STEP };

// One side of an overlap: where its values start in each row.
struct Operand {
    Values values;
    PerRow starts;
};

struct Pair {
    u32 left, right;
};

DEVICE u32 pairs_before(u32 left, u32 sections) { return left * (2 * sections - left - 1) / 2; }

// Pair `number` of (0, 1), (0, 2), …, (1, 2), …
DEVICE Pair nth_pair(u32 number, u32 sections) {
    u32 left = last_at_most(sections - 1, number, [&](u32 section) { return pairs_before(section, sections); });
    return Pair{left, left + 1 + number - pairs_before(left, sections)};
}

// The number of sections that a thread of `cut_means` loads before it adds any. The sums are serial, so this is what
// hides the latency of memory in a long row.
#ifndef SHEAF_CUT_LOADS
#define SHEAF_CUT_LOADS 8
#endif

// Writes the mean of the sections before each cut, and the mean of those after it. A thread keeps the running sum of
// one dimension of one row, from the row's start or from its end. `dimension_offsets` numbers the dimensions of all
// rows, and gives none to a row that has no cut.
KERNEL(256) cut_means(const float* values, PerRow starts, PerRow sections, PerRow dimension_offsets, u32 rows,
                      u32 dimensions, u32 min_sections, PerRow mean_starts, float* before, float* after) {
    FOR_EACH_THREAD(item, 2 * dimensions) {
        bool from_end = item >= dimensions;
        u32 place = from_end ? item - dimensions : item;
        u32 row = row_of(dimension_offsets, rows, place);
        u32 dimension = place - at(dimension_offsets, row), width = length_at(dimension_offsets, row);
        u32 count = at(sections, row), longest = count - min_sections;
        const float* in = values + at(starts, row) + dimension;
        float* out = (from_end ? after : before) + at(mean_starts, row) + dimension;
        double sum = 0;
        for (u32 first = 0; first < longest; first += SHEAF_CUT_LOADS) {
            float loaded[SHEAF_CUT_LOADS];
#pragma unroll
            for (u32 i = 0; i < SHEAF_CUT_LOADS; i++) {
                u32 step = smaller(first + i, longest - 1);
                loaded[i] = in[(from_end ? count - 1 - step : step) * width];
            }
#pragma unroll
            for (u32 i = 0; i < SHEAF_CUT_LOADS; i++) {
                u32 terms = first + i + 1;
                sum += loaded[i];
                if (terms >= min_sections && terms <= longest) {
                    out[(from_end ? longest - terms : terms - min_sections) * width] = (float)(sum / terms);
                }
            }
        }
    }
}

#ifndef SHEAF_THREADS
#define SHEAF_THREADS 128
#endif

// Computes residuals. With SINGLE, item r is residual `place` of row r. Otherwise the items are all residuals of all
// rows.
KERNEL(SHEAF_THREADS) residuals(Operand left, Operand right, PerRow widths, PerRow sections, u32 pairing, Metric metric,
                                u32 rows, u32 items, PerRow offsets, u32 place, float* out) {
    FOR_EACH_WAVE(item, items) {
        u32 row = pairing == SINGLE ? item : row_of(offsets, rows, item);
        u32 first = at(offsets, row), width = at(widths, row);
        u32 number = pairing == SINGLE ? place : item - first;
        Pair pair = {0, 0};
        if (pairing == CHAIN) pair = Pair{number, number + 1};
        if (pairing == ALL) pair = nth_pair(number, at(sections, row));
        if (pairing == IN_STEP) pair = Pair{number, number};
        Values a = skip(left.values, at(left.starts, row) + pair.left * width);
        Values b = skip(right.values, at(right.starts, row) + pair.right * width);
        float distance = wave_distance(a, b, width, metric);
        if (lane_id() == 0) out[first + number] = distance;
    }
}

// Finds each row's largest residual, and its index. `worst` has a value only for rows with an overlap, at
// `worst_offsets`. `ok` may be null.
KERNEL(256) summarize(const float* residual, PerRow offsets, u32 rows, float tolerance, float* largest, i32* worst,
                      PerRow worst_offsets, u8* ok) {
    FOR_EACH_THREAD(row, rows) {
        const float* values = residual + at(offsets, row);
        u32 count = length_at(offsets, row), where = 0;
        float maximum = 0;
        for (u32 i = 0; i < count; i++) {
            float value = values[i];
            if (maximum == maximum && !(value <= maximum)) {
                maximum = value;
                where = i;
            }
        }
        largest[row] = maximum;
        if (count > 0) worst[at(worst_offsets, row)] = (i32)where;
        if (ok) ok[row] = maximum <= tolerance;
    }
}

// `count` values of one column's row, `stride` apart.
struct Member {
    u32 column, start, count, stride;
};

// Value i of row r is the mean over the members of class first_classes[r] + i.
KERNEL(256) glue(const Operand* columns, const u32* classes, const Member* members, PerRow first_classes,
                 PerRow offsets, u32 rows, u32 count, float* out) {
    FOR_EACH_THREAD(item, count) {
        u32 row = row_of(offsets, rows, item);
        const u32* bounds = classes + at(first_classes, row) + (item - at(offsets, row));
        double sum = 0;
        u32 terms = 0;
        for (u32 m = bounds[0]; m < bounds[1]; m++) {
            Member member = members[m];
            Operand column = columns[member.column];
            u32 start = at(column.starts, row) + member.start;
            for (u32 i = 0; i < member.count; i++) sum += load<double>(column.values, start + i * member.stride);
            terms += member.count;
        }
        out[item] = (float)(sum / terms);
    }
}
