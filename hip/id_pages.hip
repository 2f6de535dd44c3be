// Packs 32-bit token ids into the narrower dictionary indices of Parquet pages.
//
// The host's side is src/sink/row_group/device/ids.rs.
#include "common.h"

// The page's ids start at `first_id`, and its bits at `first_word`. Both end where the next page's start.
struct IdPage {
    u32 first_id, first_word;
};

// One thread for each word of `packed`. The last of `pages` marks the end. `width` is at least 16, so a word has bits of
// three ids at most.
KERNEL(256) pack_ids(const u32* ids, const IdPage* pages, u32 count, u32 width, u32* packed) {
    const u32 word = thread_index();
    if (word >= pages[count].first_word) return;
    const u32 index = last_at_most(count, word, [&](u32 i) { return pages[i].first_word; });
    const IdPage page = pages[index];
    // Every `width` words hold 32 ids exactly, which keeps the count of bits small.
    const u32 within = word - page.first_word, bit = within % width * 32;
    const u32 first = page.first_id + within / width * 32 + bit / width, end = pages[index + 1].first_id;
    u64 bits = 0;
#pragma unroll
    for (u32 i = 0; i < 3; i++) {
        if (first + i < end) bits |= (u64)ids[first + i] << i * width;
    }
    packed[word] = (u32)(bits >> bit % width);
}
