// Lays out the text of the `quality` op, makes and ranks its bitmaps, and finds its words.
#include "quality_splitter.h"

// Where a row's bytes are: in which of three arrays, and from which place on.
struct RowSource {
    u32 array, start;
};

// Gathers rows at `offsets`, 16 bytes a thread. With `ends_rows`, the last byte of each becomes ROW_END.
KERNEL(256) copy_rows(const u8* first, const u8* second, const u8* third, const RowSource* sources, const u32* offsets,
                      u32 rows, u32 ends_rows, u8* out) {
    const u32 len = offsets[rows];
    if (thread_index() >= (len + 15) / 16) return;
    const u32 start = thread_index() * 16, end = smaller(start + 16, len);
    for (u32 at = start; at < end;) {
        const u32 row = last_at_most(rows, at, [&](u32 i) { return offsets[i]; });
        const RowSource source = sources[row];
        const u8* bytes = source.array == 0 ? first : source.array == 1 ? second : third;
        const u32 text_end = offsets[row + 1] - ends_rows;
        u32 from = source.start + (at - offsets[row]);
        if (at == start && start + 16 <= text_end) {
            u32 words[4];
            load_words(bytes, from, words);
            reinterpret_cast<uint4*>(out)[thread_index()] = {words[0], words[1], words[2], words[3]};
            return;
        }
        for (; at < smaller(end, offsets[row + 1]); at++) out[at] = at < text_end ? bytes[from++] : ROW_END;
    }
}

// Copies the bytes whose bit is set in `kept`, four a thread. If `breaks` is not null, each of those becomes \n.
KERNEL(256) keep_bytes(const u8* bytes, u32 len, Bitmap kept, const u32* breaks, u8* out) {
    if (thread_index() >= (len + 3) / 4) return;
    const u32 start = thread_index() * 4, four = reinterpret_cast<const u32*>(bytes)[thread_index()];
    const u32 bits = kept.bits[start / 32] >> (start % 32);
    const u32 break_bits = breaks ? breaks[start / 32] >> (start % 32) : 0;
    u32 to = kept.rank(start);
#pragma unroll
    for (u32 i = 0; i < 4; i++) {
        const u32 byte = four >> 8 * i & 0xFF;
        if ((bits >> i & 1) && start + i < len) out[to++] = (break_bits >> i & 1) && byte != ROW_END ? '\n' : byte;
    }
}

// The first step of ranking bitmaps that lie end to end. A block takes a tile, and writes its number of set bits.
KERNEL(TILE_WINDOWS) rank_windows(Bitmap all) {
    u32 total;
    all.ranks[thread_index()] = block_exclusive_sum<TILE_WINDOWS>(popc32(all.bits[thread_index()]), &total);
    if (threadIdx.x == 0) all.tile_ranks[blockIdx.x] = total;
}

// The second step. A block takes a bitmap, and replaces its tiles' numbers by the sums before them.
KERNEL(256) rank_tiles(Bitmap all, u32 tiles, u32* totals) {
    u32* ranks = all.tile_ranks + blockIdx.x * tiles;
    const u32 each = (tiles + 255) / 256, start = threadIdx.x * each, end = smaller(start + each, tiles);
    u32 sum = 0, total;
    for (u32 tile = start; tile < end; tile++) sum += ranks[tile];
    sum = block_exclusive_sum<256>(sum, &total);
    for (u32 tile = start; tile < end; tile++) {
        const u32 count = ranks[tile];
        ranks[tile] = sum;
        sum += count;
    }
    if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

// Lists the `count` spans that each end at a set bit, and start after the one before. A thread takes a window.
KERNEL(TILE_WINDOWS) list_spans(Bitmap ends, u32 count, Span* spans) {
    u32 index = ends.rank_of_window(thread_index());
    if (thread_index() == 0) spans[0].start = 0;
    for_each_bit(thread_index(), ends.bits[thread_index()], [&](u32 at) {
        spans[index++].end = at;
        if (index < count) spans[index].start = at + 1;
    });
}

// Writes a window of each of the text's bitmaps. The only word starts so far are those of the chunks.
KERNEL(TILE_WINDOWS) mark_bytes(Text text) {
    const u32 window = thread_index(), base = window * 32, end = smaller(base + 32, text.len);
    u32 solid = 0, char_starts = 0, row_ends = 0, breaks = 0, newlines = 0, paragraph_ends = 0, letters = 0;
    u32 previous = ROW_END;
    Char character = {0, 0, SPACE};
    if (base > 0 && base < text.len) {
        previous = text.bytes[base - 1];
        character = text.chars.at(text.bytes, char_start(text.bytes, base - 1));
    }
    const u32 follows_solid = !(character.classes & SPACE);
    for (u32 at = base; at < end; at++) {
        const u32 byte = text.bytes[at], bit = 1u << (at - base);
        if (!is_continuation(byte)) {
            character = text.chars.at(text.bytes, at);
            char_starts |= bit;
        }
        if (!(character.classes & SPACE)) solid |= bit;
        if ((byte | 0x20) - 'a' < 26) letters |= bit;
        if (character.classes & LINE_BREAK) {
            const u32 next = at + 1 < text.len ? text.bytes[at + 1] : 0;
            if (!is_continuation(next) && !(byte == '\r' && next == '\n')) breaks |= bit;
            if (byte == ROW_END) row_ends |= bit;
            if (byte == '\n') newlines |= bit;
            if (byte == '\n' && (previous == '\n' || next == '\n')) paragraph_ends |= bit;
        }
        previous = byte;
    }
    text.solid.bits[window] = solid;
    text.char_starts.bits[window] = char_starts;
    text.row_ends.bits[window] = row_ends;
    text.breaks.bits[window] = breaks;
    text.newlines.bits[window] = newlines | row_ends;
    text.paragraph_ends.bits[window] = paragraph_ends | row_ends;
    text.chunk_starts.bits[window] = text.word_starts.bits[window] = solid & ~(solid << 1 | follows_solid);
    text.unplain.bits[window] = solid & ~letters;
}

// The chunk that starts at `start`, or a little more than MAX_SERIAL_BYTES of it.
DEVICE Span chunk_at(const Text& text, u32 start) {
    u32 window = start / 32, spaces = ~text.solid.bits[window] & ~0u << (start % 32);
    while (spaces == 0 && window * 32 <= start + MAX_SERIAL_BYTES) spaces = ~text.solid.bits[++window];
    return {start, window * 32 + ctz32(spaces)};
}

// Splits the chunks that start in a window.
KERNEL(TILE_WINDOWS) split_chunks(Text text, Results results) {
    const u32 window = thread_index();
    // A chunk of ASCII letters is one word. The others are listed first, so that the lanes split theirs in step.
    u32 to_split = 0;
    for_each_bit(window, text.chunk_starts.bits[window], [&](u32 start) {
        const Span chunk = chunk_at(text, start);
        if (chunk.end - start > MAX_SERIAL_BYTES) {
            results.leave_to_host(text.row_at(start));
        } else if (text.unplain.count(chunk) != 0) {
            to_split |= 1u << (start % 32);
        }
    });
    for_each_bit(window, to_split, [&](u32 start) { split_chunk(text, chunk_at(text, start)); });
}
