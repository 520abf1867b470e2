#include "cog/x86_64_code.h"

#include <string.h>

/* As instructions number them. */
enum {
    RDX = 2,
    RBX = 3, /* points to the VM's globals */
    RSP = 4,
    RBP = 5,
    DH = 6, /* where the operand is a byte, and there is no REX prefix */
    RDI = 7,
    NO_REGISTER = 16,
};

enum {
    REX_B = 1,
    REX_R = 4,
    REX_W = 8,
    FRAME_RECEIVER = -24,
    CONTEXT_RECEIVER = 48,
    MAX_PREFIXES = 4,
};

struct decoder {
    const u8 *bytes;
    size_t at, size;
    struct machine_instruction *instruction;
    u32 rex;
    bool is_16_bit;
    u32 reg, operand, base; /* of the ModRM byte: `operand` if it names a register, or else `base` */
    s32 displacement;
};

/* Past the end it gives 0, and `at` tells. */
static s32 take(struct decoder *decoder, size_t size)
{
    s32 value = 0;
    decoder->at += size;
    if (decoder->at > decoder->size)
        return 0;
    if (size == 1)
        return (s8)decoder->bytes[decoder->at - 1];
    if (size == sizeof value)
        memcpy(&value, decoder->bytes + decoder->at - size, sizeof value);
    return value;
}

static bool skip(struct decoder *decoder, size_t size)
{
    decoder->at += size;
    return true;
}

static size_t long_immediate(const struct decoder *decoder)
{
    return decoder->is_16_bit ? 2 : 4;
}

static u32 extended(const struct decoder *decoder, u32 bits, u32 rex_bit)
{
    return (bits & 7) | (decoder->rex & rex_bit ? 8 : 0);
}

static bool read_operands(struct decoder *decoder)
{
    u32 byte = (u8)take(decoder, 1), mode = byte >> 6;
    decoder->reg = extended(decoder, byte >> 3, REX_R);
    decoder->operand = decoder->base = NO_REGISTER;
    if (mode == 3) {
        decoder->operand = extended(decoder, byte, REX_B);
        return true;
    }
    u32 base = extended(decoder, (byte & 7) == RSP ? (u8)take(decoder, 1) : byte, REX_B);
    if (mode == 0 && (base & 7) == RBP)
        return skip(decoder, 4);
    decoder->base = base;
    decoder->displacement = mode ? take(decoder, mode == 1 ? 1 : 4) : 0;
    return true;
}

static bool write_to(struct decoder *decoder, u32 reg)
{
    if (reg == RDX)
        decoder->instruction->receiver = MACHINE_OVERWRITES_RECEIVER;
    return true;
}

/* In most pairs of opcodes, the even one works on a byte. */
static bool write_sized(struct decoder *decoder, u32 opcode, u32 reg)
{
    return write_to(decoder, !(opcode & 1) && !decoder->rex && reg == DH ? RDX : reg);
}

static bool flow(struct decoder *decoder, enum machine_flow kind)
{
    decoder->instruction->flow = kind;
    return true;
}

static bool go_to(struct decoder *decoder, enum machine_flow kind, size_t distance_size)
{
    s64 distance = take(decoder, distance_size);
    u64 target = decoder->at + (u64)distance;
    decoder->instruction->target = target < decoder->size ? (u16)target : 0;
    return flow(decoder, kind);
}

static bool move_to_register(struct decoder *decoder, u32 to, u32 from)
{
    if (to != RDX)
        return true;
    decoder->instruction->receiver =
        !(decoder->rex & REX_W)                                             ? MACHINE_OVERWRITES_RECEIVER
        : from == RDX                                                       ? MACHINE_KEEPS_RECEIVER
        : from == RDI                                                       ? MACHINE_COPIES_FIRST_ARGUMENT
        : decoder->base == RBP && decoder->displacement == FRAME_RECEIVER   ? MACHINE_LOADS_FRAMES_RECEIVER
        : decoder->base != RBP && decoder->displacement == CONTEXT_RECEIVER ? MACHINE_LOADS_CONTEXTS_RECEIVER
                                                                            : MACHINE_OVERWRITES_RECEIVER;
    return true;
}

static bool move_to_operand(struct decoder *decoder, u32 from)
{
    if (decoder->base == RBP)
        decoder->instruction->store = MACHINE_STORES_IN_FRAME;
    else if (decoder->base != NO_REGISTER && decoder->base != RBX && decoder->base != RSP)
        decoder->instruction->store = MACHINE_STORES_IN_OBJECT;
    return move_to_register(decoder, decoder->operand, from);
}

/* add, or, adc, sbb, and, sub, xor and cmp, each in six forms */
static bool decode_arithmetic(struct decoder *decoder, u32 opcode)
{
    if ((opcode & 7) > 3)
        return (opcode & 7) < 6 && skip(decoder, opcode & 1 ? long_immediate(decoder) : 1);
    read_operands(decoder);
    return opcode >= 0x38 || write_sized(decoder, opcode, opcode & 2 ? decoder->reg : decoder->operand);
}

/* In these, the ModRM byte's register field tells the operation. */
static bool decode_group(struct decoder *decoder, u32 opcode)
{
    read_operands(decoder);
    u32 operation = decoder->reg & 7;
    switch (opcode) {
    case 0x80 ... 0x83: /* arithmetic with a constant; 7 is cmp */
        skip(decoder, opcode == 0x81 ? long_immediate(decoder) : 1);
        return operation == 7 || write_sized(decoder, opcode, decoder->operand);
    case 0xF6 ... 0xF7: /* test, test, not, neg, and four kinds of mul and div */
        if (operation < 2)
            return skip(decoder, opcode & 1 ? long_immediate(decoder) : 1);
        return operation < 4 ? write_sized(decoder, opcode, decoder->operand) : write_to(decoder, RDX);
    default: /* inc, dec, call, call, jmp, jmp, push */
        if (operation < 2)
            return write_to(decoder, decoder->operand);
        return operation == 6 || flow(decoder, operation < 4 ? MACHINE_CALLS : MACHINE_STOPS);
    }
}

static bool decode_escaped(struct decoder *decoder, u32 opcode)
{
    switch (opcode) {
    case 0x1F:
        decoder->instruction->does_nothing = true;
        return read_operands(decoder);
    case 0x10 ... 0x18: /* SSE, into its own registers or memory, and prefetch */
    case 0x28 ... 0x2B:
    case 0x2E ... 0x2F:
    case 0x51 ... 0x6F:
    case 0x7F:
    case 0xD6:
    case 0xEF:
        return read_operands(decoder);
    case 0x2C ... 0x2D: /* cvtsd2si */
    case 0x40 ... 0x4F: /* cmov */
    case 0xAF:          /* imul */
    case 0xB6 ... 0xB8: /* movzx, popcnt */
    case 0xBC ... 0xBF: /* bsf, bsr, movsx */
        return read_operands(decoder) && write_to(decoder, decoder->reg);
    case 0x7E: /* movq */
        return read_operands(decoder) && write_to(decoder, decoder->operand);
    case 0x80 ... 0x8F:
        return go_to(decoder, MACHINE_BRANCHES, 4);
    default:
        return false;
    }
}

static bool decode_opcode(struct decoder *decoder, u32 opcode)
{
    switch (opcode) {
    case 0x00 ... 0x3F:
        return opcode == 0x0F ? decode_escaped(decoder, (u8)take(decoder, 1)) : decode_arithmetic(decoder, opcode);
    case 0x50 ... 0x57: /* push */
    case 0x98:          /* cdqe */
    case 0xA4 ... 0xA5: /* movs */
    case 0xFC:          /* cld */
        return true;
    case 0x58 ... 0x5F: /* pop */
    case 0x90 ... 0x97: /* xchg with %rax */
        decoder->instruction->does_nothing = opcode == 0x90 && !decoder->rex;
        return write_to(decoder, extended(decoder, opcode, REX_B));
    case 0x63: /* movsxd */
    case 0x8A: /* mov of a byte */
    case 0x8D: /* lea */
        return read_operands(decoder) && write_sized(decoder, opcode, decoder->reg);
    case 0x68: /* push */
    case 0xA9: /* test */
        return skip(decoder, long_immediate(decoder));
    case 0x6A:
    case 0xA8:
        return skip(decoder, 1);
    case 0x69: /* imul */
    case 0x6B:
        return read_operands(decoder) && write_to(decoder, decoder->reg) &&
               skip(decoder, opcode == 0x69 ? long_immediate(decoder) : 1);
    case 0x70 ... 0x7F:
        return go_to(decoder, MACHINE_BRANCHES, 1);
    case 0x80 ... 0x83:
    case 0xF6 ... 0xF7:
    case 0xFF:
        return decode_group(decoder, opcode);
    case 0x84 ... 0x85: /* test */
        return read_operands(decoder);
    case 0x87: /* xchg */
        return read_operands(decoder) && write_to(decoder, decoder->reg) && write_to(decoder, decoder->operand);
    case 0x88:          /* mov of a byte */
    case 0xD0 ... 0xD3: /* shifts */
        return read_operands(decoder) && write_sized(decoder, opcode, decoder->operand);
    case 0x89:
        return read_operands(decoder) && move_to_operand(decoder, decoder->reg);
    case 0x8B:
        return read_operands(decoder) && move_to_register(decoder, decoder->reg, decoder->operand);
    case 0x99: /* cqo */
        return write_to(decoder, RDX);
    case 0xA0 ... 0xA3: /* mov between %rax and an address */
        return skip(decoder, 8);
    case 0xB8 ... 0xBF: /* mov of a constant */
        return write_to(decoder, extended(decoder, opcode, REX_B)) &&
               skip(decoder, decoder->rex & REX_W ? 8 : long_immediate(decoder));
    case 0xC0 ... 0xC1: /* shifts by a constant */
    case 0xC6:          /* mov of a constant byte */
        return read_operands(decoder) && write_sized(decoder, opcode, decoder->operand) && skip(decoder, 1);
    case 0xC2 ... 0xC3:
        return flow(decoder, MACHINE_RETURNS) && skip(decoder, opcode == 0xC2 ? 2 : 0);
    case 0xC7:
        return read_operands(decoder) && move_to_operand(decoder, NO_REGISTER) &&
               skip(decoder, long_immediate(decoder));
    case 0xCC:
        return flow(decoder, MACHINE_STOPS);
    case 0xE8:
        return flow(decoder, MACHINE_CALLS) && skip(decoder, 4);
    case 0xE9:
    case 0xEB:
        return go_to(decoder, MACHINE_JUMPS, opcode == 0xE9 ? 4 : 1);
    default:
        return false;
    }
}

bool machine_decode(const u8 *method, size_t size, size_t start, struct machine_instruction *instruction)
{
    *instruction = (struct machine_instruction){.start = (u16)start};
    struct decoder decoder = {.bytes = method, .at = start, .size = size, .instruction = instruction};
    u32 opcode = (u8)take(&decoder, 1);
    for (int i = 0; i < MAX_PREFIXES && (opcode == 0x66 || opcode == 0xF2 || opcode == 0xF3); i++) {
        decoder.is_16_bit |= opcode == 0x66;
        opcode = (u8)take(&decoder, 1);
    }
    if ((opcode & 0xF0) == 0x40) {
        decoder.rex = opcode;
        opcode = (u8)take(&decoder, 1);
    }
    if (!decode_opcode(&decoder, opcode) || decoder.at > size)
        return false;
    if (instruction->flow == MACHINE_CALLS)
        instruction->receiver = MACHINE_OVERWRITES_RECEIVER;
    instruction->end = (u16)decoder.at;
    return true;
}
