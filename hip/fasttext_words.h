// `fasttext`: reads a word of a row, and finds it in the model's dictionary. See src/fasttext/dictionary.rs.
#pragma once
#include "common.h"

// No id, row or label.
constexpr u32 NONE = 0xffffffff;

// FNV-1a, on signed bytes as in fastText.
constexpr u32 EMPTY_HASH = 2166136261u;
DEVICE u32 hash_byte(u32 hash, u8 byte) { return (hash ^ (u32)(i32)(i8)byte) * 16777619u; }

// The bytes of a batch, of which only those before `end` count. The others read as spaces.
struct Text {
    const u8* bytes;
    u32 end;
};

// These two are in the innermost loops, so they have no branches.
DEVICE u8 byte_at(Text text, u32 at) {
    const u8 byte = text.bytes[smaller(at, text.end)];
    return at < text.end ? byte : ' ';
}
DEVICE bool is_space(u32 byte) { return (byte == ' ') | (byte == 0) | (byte - '\t' <= '\r' - '\t'); }

struct alignas(8) Cell {
    u32 hash, id;
};

struct DictionaryEntry {
    u32 start, len, features;
};

struct Dictionary {
    const Cell* cells;
    const DictionaryEntry* entries;
    const u8* spellings;
    u32 cell_count;
    // The ids from here on are labels.
    u32 words;
    // Reading more of a word than this would change nothing.
    u32 max_read;
    u32 end_of_sentence_hash, end_of_sentence_id;
};

DEVICE bool is_spelled_as(Dictionary dictionary, u32 id, Text text, u32 start, u32 len) {
    const DictionaryEntry entry = dictionary.entries[id];
    if (entry.len != len) return false;
    u32 difference = 0;
    for (u32 done = 0; done < len; done += 4) {
        const u32 bits = load_word(text.bytes, start + done) ^ load_word(dictionary.spellings, entry.start + done);
        difference |= bits << 8 * (4 - smaller(len - done, 4));
    }
    return difference == 0;
}

DEVICE u32 find_id(Dictionary dictionary, u32 hash, Text text, u32 start, u32 len) {
    u32 index = mul_hi(hash * 0x9e3779b9u, dictionary.cell_count);
    Cell cell;
    // With two loops, all lanes find their candidates first, and then compare spellings together.
    do {
        do {
            cell = dictionary.cells[index];
            index = (index + 1) & (dictionary.cell_count - 1);
        } while ((cell.id != NONE) & (cell.hash != hash));
    } while (cell.id != NONE && !is_spelled_as(dictionary, cell.id, text, start, len));
    return cell.id;
}

struct Word {
    // Where reading stopped.
    u32 end;
    u32 hash, id;
    bool is_label, ends_row;
};

// Four characters as one little-endian word.
DEVICE constexpr u32 packed(const char (&text)[5]) { return text[0] | text[1] << 8 | text[2] << 16 | text[3] << 24; }

// The word that begins at `start`. At the end of the text that is `</s>`.
DEVICE Word read_word(Dictionary dictionary, Text text, u32 start) {
    u32 len = 0, hash = EMPTY_HASH;
    for (u8 byte = byte_at(text, start); !is_space(byte) & (len < dictionary.max_read);) {
        hash = hash_byte(hash, byte);
        len++;
        byte = byte_at(text, start + len);
    }
    u32 head[3];
    load_words(text.bytes, start, head);
    const bool ends_row = len == 0 || (len == 4 && head[0] == packed("</s>"));
    const bool has_prefix = len >= 9 && head[0] == packed("__la") && head[1] == packed("bel_") && (u8)head[2] == '_';
    const u32 id = ends_row ? dictionary.end_of_sentence_id : find_id(dictionary, hash, text, start, len);
    const bool is_label = id == NONE ? has_prefix : id >= dictionary.words;
    return {start + len, ends_row ? dictionary.end_of_sentence_hash : hash, id, is_label, ends_row};
}
