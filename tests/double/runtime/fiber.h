// A stack to run a thread of a kernel on, and the switch between two of them.
#pragma once
#include <sys/mman.h>

#include <cstddef>

#include "runtime.h"

#if defined(__x86_64__) && !defined(DOUBLE_USE_UCONTEXT)

// swapcontext makes a system call for the signal mask. This saves only what a call must preserve.
extern "C" void double_switch_stacks(void** save, void* load);
asm(R"(
    .pushsection .text
    .type double_switch_stacks, @function
double_switch_stacks:
    .irp register, rbp, rbx, r12, r13, r14, r15
    push %\register
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp register, r15, r14, r13, r12, rbx, rbp
    pop %\register
    .endr
    ret
    .popsection
)");

struct Fiber {
    void* stack_pointer;

    void prepare(char* stack, size_t bytes, void (*entry)()) {
        constexpr int SAVED_REGISTERS = 6;
        // As if `entry` had been called from address zero, which also ends a stack trace.
        void** top = reinterpret_cast<void**>(stack + bytes);
        top[-2] = reinterpret_cast<void*>(entry);
        stack_pointer = top - 2 - SAVED_REGISTERS;
    }
    void switch_to(Fiber* next) { double_switch_stacks(&stack_pointer, next->stack_pointer); }
};

#else
#include <ucontext.h>

struct Fiber {
    ucontext_t context;

    void prepare(char* stack, size_t bytes, void (*entry)()) {
        getcontext(&context);
        context.uc_stack = {stack, 0, bytes};
        makecontext(&context, entry, 0);
    }
    void switch_to(Fiber* next) { swapcontext(&context, &next->context); }
};

#endif

// A fiber that starts in `entry`, which must never return. It is kept for the life of the process.
inline Fiber* new_fiber(void (*entry)()) {
    constexpr size_t GUARD = 64 << 10, STACK = 256 << 10, CACHE_LINE = 64;
    // Stacks that all ended at a page's end would share a few sets of the cache.
    static size_t made = 0;
    size_t stagger = made++ * 5 % 64 * CACHE_LINE;

    void* mapping = mmap(nullptr, GUARD + STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) violation("cannot map a stack");
    mprotect(mapping, GUARD, PROT_NONE);
    Fiber* fiber = new Fiber;
    fiber->prepare(static_cast<char*>(mapping) + GUARD, STACK - stagger, entry);
    return fiber;
}
