/* Decodes compiled x86-64 code, as far as is needed to follow a pointer through it. */
#pragma once

#include "cog/x86_64.h"

#include <stddef.h>

enum operand_kind {
    OPERAND_NONE,
    OPERAND_REGISTER,
    OPERAND_BESIDE_REGISTER, /* in memory, at the register plus the offset */
    OPERAND_BESIDE_PC,       /* in memory, at the end of the instruction plus the offset */
    OPERAND_ELSEWHERE,
};

struct operand {
    u8 kind, reg;
    s32 offset;
};

enum effect {
    EFFECT_OTHER,     /* it may write `to` */
    EFFECT_COPY,      /* the word `to` becomes `from` plus `number` */
    EFFECT_LOAD_BYTE, /* `to` becomes the byte at `from` */
    EFFECT_PUSH,
    EFFECT_CALL,
    EFFECT_BRANCH, /* it may go to `number` bytes past its end */
    EFFECT_JUMP,
    EFFECT_INDIRECT_JUMP,
    EFFECT_STOP,
};

struct instruction {
    u8 size, effect;
    u16 clobbers; /* a bit for each register that it may write besides `to` */
    struct operand to, from;
    s32 number;
    bool is_wide; /* it may write more than a word */
    bool is_sum;  /* of two registers */
};

/* False if the bytes end first, or are no instruction that a compiler would use. */
bool instruction_decode(const u8 *bytes, size_t size, struct instruction *instruction);
