// Bitmaps with ranks. Once a property of the bytes is in one, a thread can count it in any range, or find its first and
// last place there, without reading the range. So no kernel is slower for a long line or row.
#pragma once
#include "common.h"

// A window is 32 places, whose bits are one u32. A tile is this many windows, and a bitmap is whole tiles.
constexpr u32 TILE_WINDOWS = 256;

struct Span {
    u32 start, end;
};

struct Bitmap {
    u32* bits;
    u32* ranks;       // for each window, the set bits of its tile before it
    u32* tile_ranks;  // for each tile, the set bits before it

    DEVICE bool has(u32 at) const { return bits[at / 32] >> (at % 32) & 1; }
    DEVICE void set(u32 at) const { atomicOr(&bits[at / 32], 1u << (at % 32)); }

    DEVICE u32 rank_of_window(u32 window) const { return tile_ranks[window / TILE_WINDOWS] + ranks[window]; }

    // The set bits before `at`.
    DEVICE u32 rank(u32 at) const { return rank_of_window(at / 32) + popc32(bits[at / 32] & ((1u << (at % 32)) - 1)); }

    DEVICE u32 count(Span span) const { return rank(span.end) - rank(span.start); }

    // The window of the set bit that has this rank, which must be within `span`.
    DEVICE u32 window_of(u32 wanted, Span span) const {
        const u32 first = span.start / 32;
        const u32 windows = span.end / 32 - first + 1;
        return first + last_at_most(windows, wanted, [&](u32 i) { return rank_of_window(first + i); });
    }

    // The first set bit in `span`, or its end.
    DEVICE u32 first_in(Span span) const {
        const u32 near = bits[span.start / 32] >> (span.start % 32);
        if (near != 0) return smaller(span.start + ctz32(near), span.end);
        if (count(span) == 0) return span.end;
        const u32 window = window_of(rank(span.start), span);
        return window * 32 + ctz32(bits[window]);
    }

    // The place after the last set bit in `span`, or its start.
    DEVICE u32 after_last_in(Span span) const {
        if (span.start == span.end) return span.start;
        const u32 last = span.end - 1, near = bits[last / 32] << (31 - last % 32);
        if (near != 0) return larger(span.end - clz32(near), span.start);
        if (count(span) == 0) return span.start;
        const u32 window = window_of(rank(span.end) - 1, span);
        return window * 32 + 32 - clz32(bits[window]);
    }

    // From the first set bit in `span` through the last. It is empty if there is none.
    DEVICE Span trim(Span span) const {
        const u32 start = first_in(span);
        return {start, after_last_in({start, span.end})};
    }
};

// The bits of a window that are within `span`.
DEVICE u32 window_mask(u32 window, Span span) {
    const u32 base = window * 32, start = larger(span.start, base), end = smaller(span.end, base + 32);
    return start < end ? ~0u >> (32 - (end - start)) << (start - base) : 0;
}

// Calls `visit` with the place of each of a window's set `bits`.
template <class Visit> DEVICE void for_each_bit(u32 window, u32 bits, Visit visit) {
    for (; bits != 0; bits &= bits - 1) visit(window * 32 + ctz32(bits));
}
