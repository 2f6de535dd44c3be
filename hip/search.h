// Binary search, by which a block finds the page that it works on and a thread its row.
#pragma once
#include "portable.h"

// The last index below `count` whose key is at most `value`. Keys never fall, and the first is at most `value`.
template <class Key> DEVICE u32 last_at_most(u32 count, u32 value, Key key) {
    u32 low = 0;
    while (count > 1) {
        u32 half = count / 2;
        if (key(low + half) <= value) low += half;
        count -= half;
    }
    return low;
}
