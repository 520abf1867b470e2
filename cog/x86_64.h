/* What the walker knows of the processor: registers, a few instructions, and Linux's signal frame. */
#pragma once

#include "cog/types.h"

/* In DWARF's numbering. */
enum {
    REG_AX,
    REG_DX,
    REG_CX,
    REG_BX,
    REG_SI,
    REG_DI,
    REG_FP,
    REG_SP,
    REG_8,
    REG_9,
    REG_10,
    REG_11,
    REG_12,
    REG_13,
    REG_14,
    REG_15,
    REG_PC,
    REGISTER_COUNT,

    CALLEE_SAVED_COUNT = 6,
    CALLEE_SAVED_MASK = 1 << REG_BX | 1 << REG_FP | 1 << REG_12 | 1 << REG_13 | 1 << REG_14 | 1 << REG_15,
    CALL_ALIGNMENT = 16,
    REG_TEMPORARY = REG_AX,
    REG_RECEIVER = REG_DX, /* in Cog's machine code, as a method is entered */
    MEMORY_PAGE_SIZE = 4096,
};

COG_INLINE bool is_callee_saved(u8 reg)
{
    return CALLEE_SAVED_MASK >> (reg & 31) & 1;
}

struct registers {
    u64 value[REGISTER_COUNT];
};

/* Fits both the kernel's `struct pt_regs` and the signal frame. */
#define COPY_REGISTERS(to, from)                                                                                       \
    do {                                                                                                               \
        (to)->value[REG_AX] = (from)->rax;                                                                             \
        (to)->value[REG_DX] = (from)->rdx;                                                                             \
        (to)->value[REG_CX] = (from)->rcx;                                                                             \
        (to)->value[REG_BX] = (from)->rbx;                                                                             \
        (to)->value[REG_SI] = (from)->rsi;                                                                             \
        (to)->value[REG_DI] = (from)->rdi;                                                                             \
        (to)->value[REG_FP] = (from)->rbp;                                                                             \
        (to)->value[REG_SP] = (from)->rsp;                                                                             \
        (to)->value[REG_8] = (from)->r8;                                                                               \
        (to)->value[REG_9] = (from)->r9;                                                                               \
        (to)->value[REG_10] = (from)->r10;                                                                             \
        (to)->value[REG_11] = (from)->r11;                                                                             \
        (to)->value[REG_12] = (from)->r12;                                                                             \
        (to)->value[REG_13] = (from)->r13;                                                                             \
        (to)->value[REG_14] = (from)->r14;                                                                             \
        (to)->value[REG_15] = (from)->r15;                                                                             \
        (to)->value[REG_PC] = (from)->rip;                                                                             \
    } while (0)

/* What the kernel pushes for a signal handler, from above its return address to the segment registers. */
struct signal_frame {
    u64 flags, link, alternate_stack[3];
    u64 r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip, eflags;
    u64 segments;
};

#define USER_SEGMENTS 0x002B000000000033ULL

/* With the floating-point state and the red zone, a signal takes at least this much stack. */
#define SIGNAL_STACK_USE 1024

COG_INLINE bool is_signal_frame(const struct signal_frame *frame)
{
    return frame->segments == USER_SEGMENTS && frame->link == 0 && frame->flags > 0 && frame->flags < 8;
}

/* `next` holds the bytes at a pc, and `before` the eight that end there. */

COG_INLINE bool is_return(u64 next)
{
    return (next & 0xFE) == 0xC2;
}

/* mov %rsp, %rbp */
COG_INLINE bool starts_frame(u64 next)
{
    return (next & 0xFFFFFF) == 0xE58948;
}

/* mov offset(%rbx), %rbp: Cog keeps the address of its globals in %rbx. */
COG_INLINE bool loads_frame_pointer(u64 next)
{
    return (next & 0xFFFFFF) == 0x6B8B48 || (next & 0xFFFFFF) == 0xAB8B48;
}

/* movabs address, %rax, or the xchg %rax, %rsp after it */
COG_INLINE bool may_load_swapped_stack_pointer(u64 next)
{
    return (next & 0xFFFF) == 0xA148 || (next & 0xFFFF) == 0x9448;
}

/* mov %reg, offset(%rip): the register that the instruction at `pc` stores at `address`, or -1. */
COG_INLINE int register_stored_at(u64 next, u64 pc, u64 address)
{
    const u8 low_registers[] = {REG_AX, REG_CX, REG_DX, REG_BX, REG_SP, REG_FP, REG_SI, REG_DI};
    if ((next & 0xC7FFFB) != 0x058948 || pc + 7 + (u64)(s64)(s32)(next >> 24) != address)
        return -1;
    return next & 4 ? REG_8 + (int)(next >> 19 & 7) : low_registers[next >> 19 & 7];
}

/* Where the relative call that ends at `pc` goes, or 0 if there is none. */
COG_INLINE u64 call_target(u64 before, u64 pc)
{
    return (before >> 24 & 0xFF) == 0xE8 ? pc + (u64)(__s64)(s32)(before >> 32) : 0;
}

/* A linked send loads the class index that it expects, and then calls. This is where those four bytes lie. */
COG_INLINE u64 inline_cache_address(u64 return_pc)
{
    return return_pc - 9;
}

/* call *%reg, call *(%reg) and call *offset(%rip) */
COG_INLINE bool ends_indirect_call(u64 before)
{
    return (before >> 48 & 0x38FF) == 0x10FF || (before >> 16 & 0xFFFF) == 0x15FF;
}
