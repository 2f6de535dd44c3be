// XXH3-128 with seed 0: its constants, and the hash of an input of up to 240 bytes. The names, and the positions in the
// secret, are those of the xxHash specification.
#pragma once
#include "common.h"

constexpr u64 PRIME32_1 = 0x9E3779B1, PRIME32_2 = 0x85EBCA77, PRIME32_3 = 0xC2B2AE3D;
constexpr u64 PRIME64_1 = 0x9E3779B185EBCA87ull, PRIME64_2 = 0xC2B2AE3D27D4EB4Full, PRIME64_3 = 0x165667B19E3779F9ull;
constexpr u64 PRIME64_4 = 0x85EBCA77C2B2AE63ull, PRIME64_5 = 0x27D4EB2F165667C5ull;
constexpr u64 PRIME_MX1 = 0x165667919E3779F9ull, PRIME_MX2 = 0x9FB21C651E98DF25ull;

// A 128-bit number, or 16 bytes.
struct Pair {
    u64 low, high;

    DEVICE Pair operator^(Pair other) const { return {low ^ other.low, high ^ other.high}; }
};

// The bytes from `start` on in an aligned array, read as little-endian numbers at any position.
struct Bytes {
    const u8* array;
    u32 start;

    DEVICE u32 read8(u32 at) const { return array[start + at]; }
    DEVICE u32 read32(u32 at) const { return load_word(array, start + at); }
    DEVICE u64 read64(u32 at) const { return read32(at) | u64(read32(at + 4)) << 32; }
    DEVICE Pair read128(u32 at) const {
        u32 words[4];
        load_words(array, start + at, words);
        return {words[0] | u64(words[1]) << 32, words[2] | u64(words[3]) << 32};
    }
};

DEVICE u32 swap_bytes(u32 x) { return byte_perm(x, 0, 0x0123); }
DEVICE Pair wide_product(u64 a, u64 b) { return {a * b, mul_hi(a, b)}; }
DEVICE u64 fold(Pair pair) { return pair.low ^ pair.high; }
DEVICE u64 folded_product(Pair factors) { return fold(wide_product(factors.low, factors.high)); }

DEVICE u64 avalanche(u64 x) {
    x = (x ^ x >> 37) * PRIME_MX1;
    return x ^ x >> 32;
}

DEVICE u64 avalanche_xxh64(u64 x) {
    x = (x ^ x >> 33) * PRIME64_2;
    x = (x ^ x >> 29) * PRIME64_3;
    return x ^ x >> 32;
}

DEVICE Pair hash_empty(Bytes secret) {
    return {avalanche_xxh64(fold(secret.read128(64))), avalanche_xxh64(fold(secret.read128(80)))};
}

DEVICE Pair hash_1_to_3(Bytes input, u32 len, Bytes secret) {
    const u32 combined = input.read8(len - 1) | len << 8 | input.read8(0) << 16 | input.read8(len / 2) << 24;
    const u32 swapped = swap_bytes(combined), rotated = swapped << 13 | swapped >> 19;
    return {avalanche_xxh64(secret.read32(0) ^ secret.read32(4) ^ combined),
            avalanche_xxh64(secret.read32(8) ^ secret.read32(12) ^ rotated)};
}

DEVICE Pair hash_4_to_8(Bytes input, u32 len, Bytes secret) {
    const u64 combined = input.read32(0) | u64(input.read32(len - 4)) << 32;
    const Pair product = wide_product(fold(secret.read128(16)) ^ combined, PRIME64_1 + 4 * len);
    const u64 high = product.high + 2 * product.low;
    u64 low = product.low ^ high >> 3;
    low = (low ^ low >> 35) * PRIME_MX2;
    return {low ^ low >> 28, avalanche(high)};
}

DEVICE Pair hash_9_to_16(Bytes input, u32 len, Bytes secret) {
    const u64 last = input.read64(len - 8), keyed_last = fold(secret.read128(48)) ^ last;
    const Pair first_product = wide_product(fold(secret.read128(32)) ^ input.read64(0) ^ last, PRIME64_1);
    const u64 high = first_product.high + keyed_last + u32(keyed_last) * (PRIME32_2 - 1);
    const u64 swapped = u64(swap_bytes(u32(high))) << 32 | swap_bytes(u32(high >> 32));
    const Pair product = wide_product((first_product.low + (u64(len - 1) << 54)) ^ swapped, PRIME64_2);
    return {avalanche(product.low), avalanche(product.high + high * PRIME64_2)};
}

DEVICE Pair hash_17_to_240(Bytes input, u32 len, Bytes secret) {
    Pair sum = {len * PRIME64_1, 0};
    const auto mix_two_chunks = [&](u32 first_at, u32 second_at, u32 secret_at) {
        const Pair first = input.read128(first_at), second = input.read128(second_at);
        sum.low = (sum.low + folded_product(first ^ secret.read128(secret_at))) ^ (second.low + second.high);
        sum.high = (sum.high + folded_product(second ^ secret.read128(secret_at + 16))) ^ (first.low + first.high);
    };
    if (len <= 128) {
        for (u32 i = (len + 31) / 32; i > 0; i--) mix_two_chunks(16 * (i - 1), len - 16 * i, 32 * (i - 1));
    } else {
        for (u32 at = 0; at < 128; at += 32) mix_two_chunks(at, at + 16, at);
        sum = {avalanche(sum.low), avalanche(sum.high)};
        for (u32 at = 128; at + 32 <= len; at += 32) mix_two_chunks(at, at + 16, at - 128 + 3);
        mix_two_chunks(len - 16, len - 32, 103);
    }
    return {avalanche(sum.low + sum.high), 0 - avalanche(sum.low * PRIME64_1 + sum.high * PRIME64_4 + len * PRIME64_2)};
}

DEVICE Pair hash_short(Bytes input, u32 len, Bytes secret) {
    if (len > 16) return hash_17_to_240(input, len, secret);
    if (len > 8) return hash_9_to_16(input, len, secret);
    if (len > 3) return hash_4_to_8(input, len, secret);
    return len > 0 ? hash_1_to_3(input, len, secret) : hash_empty(secret);
}
