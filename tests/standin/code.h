/* Generates x86-64 code in the shapes that Cog does: trampolines first, then CogMethods. */
#pragma once

#include <stdbool.h>

#include "tests/standin/heap.h"

enum {
    CODE_BYTES = 64 * 1024,
};

struct cog_method {
    uint64_t object_header;
    uint32_t flags;
    uint16_t block_size, block_entry_offset;
    oop method_object, method_header, selector;
    uint8_t code[];
};

struct trampolines {
    void (*enter)(volatile uintptr_t *frame_pointer); /* goes on at `stackPointer`'s pc, and never returns */
    uintptr_t check_for_interrupts, base_frame_return;
};

/* The zone must be writable and executable, and lie below the heap. */
struct trampolines code_create(void *zone, void (*check_for_interrupts)(void));

/* A method is method_begin(), any emit_ calls, and method_end(). A callee is generated before its callers. */
struct cog_method *method_begin(oop code, bool is_block);
void method_end(struct cog_method *cog_method);

uintptr_t code_here(void);
void emit_frame(struct cog_method *cog_method);
void emit_send(const struct cog_method *callee);
void emit_call(uintptr_t target);
void emit_jump(uintptr_t target);
void emit_busy_loop(uint32_t turns);
void emit_primitive(const struct cog_method *cog_method, void (*function)(void));
