// Loads and decodes UTF-8 text.
#pragma once
#include "common.h"

// One thread's span of the text: the 32 bytes that one word of a mask covers, and the next four.
struct TextSpan {
    u32 words[9];

    DEVICE u32 byte(int i) const { return (words[i / 4] >> (i % 4 * 8)) & 0xFF; }
    DEVICE u32 word(int i) const { return funnel_right(words[i / 4], words[i / 4 + 1], i % 4 * 8); }
};

DEVICE TextSpan load_span(const u8* bytes, u32 index) {
    const uint4* quads = reinterpret_cast<const uint4*>(bytes) + 2 * index;
    const uint4 a = quads[0], b = quads[1];
    return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w, reinterpret_cast<const u32*>(quads)[8]}};
}

DEVICE u32 utf8_length(u32 lead) { return lead < 0x80 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4; }

// The start of the character that has the byte before `at`.
DEVICE u32 character_before(const u8* bytes, u32 at) {
    do at--;
    while (is_continuation(bytes[at]));
    return at;
}

// The character of two bytes or more that `word` starts with.
DEVICE u32 decode_multibyte(u32 word) {
    const u32 lead = word & 0xFF;
    const u32 two = (lead & 0x1F) << 6 | (word >> 8 & 0x3F);
    if (lead < 0xE0) return two;
    const u32 three = two << 6 | (word >> 16 & 0x3F);
    if (lead < 0xF0) return three;
    return (three << 6 | (word >> 24 & 0x3F)) & 0x1FFFFF;
}

// The character that `word` starts with.
DEVICE u32 decode(u32 word) { return (word & 0x80) == 0 ? word & 0x7F : decode_multibyte(word); }
