// Lets the compiler describe each kernel to the host, which then checks every launch against the description.
// The host appends this header and a table of SIGNATURE entries to each kernel file. The layout is `Signature` in
// src/gpu/kernel.rs.
#pragma once
#include "portable.h"

namespace signature {

enum Kind : u32 { POINTER = 1, INTEGER = 2, FLOAT = 3, OTHER = 4 };

template <class T> struct KindOf { static constexpr u32 value = OTHER; };
template <class T> struct KindOf<T*> { static constexpr u32 value = POINTER; };
template <> struct KindOf<u32> { static constexpr u32 value = INTEGER; };
template <> struct KindOf<i32> { static constexpr u32 value = INTEGER; };
template <> struct KindOf<u64> { static constexpr u32 value = INTEGER; };
template <> struct KindOf<i64> { static constexpr u32 value = INTEGER; };
template <> struct KindOf<float> { static constexpr u32 value = FLOAT; };
template <> struct KindOf<double> { static constexpr u32 value = FLOAT; };

struct Parameter {
    u32 kind;
    u32 bytes;
};

struct Signature {
    u32 threads;
    u32 count;
    Parameter parameters[31];
};

template <class Function> struct Describe;
template <class... Parameters> struct Describe<void(Parameters...)> {
    template <u32 THREADS> static __device__ constexpr Signature with() {
        static_assert(THREADS % WAVE == 0, "a block is whole waves: use a multiple of 64 threads, or of WAVE");
        return {THREADS, sizeof...(Parameters), {{KindOf<Parameters>::value, sizeof(Parameters)}...}};
    }
};

}  // namespace signature

#define SIGNATURE(name, threads) signature::Describe<decltype(name)>::with<(threads)>()
