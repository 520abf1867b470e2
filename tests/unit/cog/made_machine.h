/* Assembles a CogMethod from the instructions that Cog's JIT writes. Each function returns where its code starts. */
#pragma once

#include "cog/target.h"

#include <stddef.h>

#define LOAD_TEMPORARY "\x48\x8B\x55\xE0"     /* mov -32(%rbp), %rdx */
#define LOAD_SELF "\x48\x8B\x55\xE8"          /* mov -24(%rbp), %rdx */
#define LOAD_VARIABLE "\x48\x8B\x52\x08"      /* mov 8(%rdx), %rdx */
#define LOAD_OUTER_CONTEXT "\x48\x8B\x42\x08" /* mov 8(%rdx), %rax */
#define LOAD_CONTEXTS_SELF "\x48\x8B\x50\x30" /* mov 48(%rax), %rdx */
#define STORE_TEMPORARY "\x48\x89\x55\xE0"    /* mov %rdx, -32(%rbp) */
#define STORE_VARIABLE "\x48\x89\x7A\x08"     /* mov %rdi, 8(%rdx) */
#define TEST_TAG "\x40\xF6\xC7\x07"           /* test $7, %dil */
#define LEAVE_FRAME "\x48\x89\xEC\x5D"        /* mov %rbp, %rsp; pop %rbp */
#define RETURN "\xC3"
#define CALL "\xE8\x00\xF0\xFF\xFF"

enum {
    BRANCH = 0x74,
    JUMP = 0xEB
};
enum made_entry {
    OTHER_ENTRY = 5,
    SEND_ENTRY = 7
};

struct made_machine {
    u8 bytes[1024], map[128];
    u32 size, map_size, mapped_to;
    u32 header; /* of the method or block that is being written */
};

extern const struct cog_layout made_layout;

#define EMIT(machine, code) emit(machine, code, sizeof(code) - 1)
u32 emit(struct made_machine *machine, const char *code, size_t size);

/* Up to the end of the check of the receiver's class. Returns the entry point. */
u32 begin_method(struct made_machine *machine);
/* Returns where its header is. */
u32 begin_block(struct made_machine *machine, u32 start_pc);
u32 begin_dispatch(struct made_machine *machine);
/* Up to the end of the stack check. */
u32 build_frame(struct made_machine *machine);

/* Maps the end of the code so far, and returns that offset. */
u32 add_entry(struct made_machine *machine, enum made_entry kind);
/* A call with its entry. Returns the return address. */
u32 call_mapped(struct made_machine *machine, enum made_entry kind);

/* To `target`, or, if that is 0, to where land() is called for it. */
u32 jump(struct made_machine *machine, u8 opcode, u32 target);
u32 land(struct made_machine *machine, u32 jump_start);

void end_method(struct made_machine *machine);
