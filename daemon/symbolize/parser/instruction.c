#include "daemon/symbolize/parser/instruction.h"

#include <string.h>

/* For each opcode, what follows it:
 *
 *     .  nothing               1  a byte       2  two bytes    4  four bytes   z  two or four    v  two, four or eight
 *     m  a ModRM operand       b  and a byte   Z  and two or four              t  and, for TEST alone, a constant
 *     !  it is not decoded */
static const char plain_forms[] = "mmmm1z!!mmmm1z!!mmmm1z!!mmmm1z!!mmmm1z!!mmmm1z!!mmmm1z!!mmmm1z!!"
                                  "!!!!!!!!!!!!!!!!................!!!m!!!!zZ1b!!!!1111111111111111"
                                  "bZ!bmmmmmmmm!m!m..........!.....!!!!....1z......11111111vvvvvvvv"
                                  "bb2.!!bZ!.!!.!!!mmmm!!!!mmmmmmmm!!!!!!!!44!1!!!!!!!!..tt..!!..mm";
static const char escaped_forms[] = "!!!!!!!!!!!.!m!!mmmmmmmmmmmmmmmm!!!!!!!!mmmmmmmm!.!!!!!!m!b!!!!!"
                                    "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmbbbbmmm.!!!!mmmm"
                                    "4444444444444444mmmmmmmmmmmmmmmm!!!mbm!!!!!mbmmmmm!m!!mmm!bmmmmm"
                                    "mmbmbbb!........mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm!";

/* And what it may write:
 *
 *     .  no general register, and no memory        r  ModRM's register     m  its other operand     x  both, and %rax
 *     R, M, X  the same, of a byte                 w  its other operand if that is memory, with a vector
 *     o  the register in the opcode, and %rax      a  %rax, %rdx           s  those, %rcx, %rsi, %rdi
 *     g, G  depends on ModRM's middle field */
static const char plain_writes[] = "MmRraa..MmRraa..MmRraa..MmRraa..MmRraa..MmRraa..MmRraa.........."
                                   "........................oooooooo...r.....r.r...................."
                                   "Gg.g..XxMmRr.r.m.oooooooaa.....a....ssss..ssssssoooooooooooooooo"
                                   "Mm....Mm........MmMm....wwwwwwww......................Gg......Gg";
static const char escaped_writes[] = ".................w.w...w.................w.wrr...a......x.x....."
                                     "rrrrrrrrrrrrrrrrr.............................................mw"
                                     "................MMMMMMMMMMMMMMMM....mm.....mmmwrXx.m..rrr.mmrrrr"
                                     "Xx.m.r..oooooooo......wr...............w........................";

_Static_assert(sizeof plain_forms == 257 && sizeof escaped_forms == 257 && sizeof plain_writes == 257 &&
                   sizeof escaped_writes == 257,
               "a letter for each opcode");

enum {
    MAX_INSTRUCTION_BYTES = 15,
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8,
    REX = 0x40,
    ESCAPE = 0x0F,
    ESCAPED = 0x100, /* added to an opcode that follows ESCAPE */
    GROUP_ADD = 0,
    GROUP_SUB = 5,
    GROUP_CMP = 7,
};

struct decoder {
    u8 bytes[2 * MAX_INSTRUCTION_BYTES + 8]; /* with zeros past the code's end */
    u32 at, opcode, rex;
    bool is_short; /* its operands have 16 bits */
    u32 middle;    /* ModRM's middle field, without REX_R */
    struct operand reg, other;
    s32 constant;
    u16 clobbers;
};

static struct operand register_operand(u32 number)
{
    const u8 low_registers[] = {REG_AX, REG_CX, REG_DX, REG_BX, REG_SP, REG_FP, REG_SI, REG_DI};
    return (struct operand){OPERAND_REGISTER, number < 8 ? low_registers[number] : number, 0};
}

static u32 extended(const struct decoder *decoder, u32 field, u32 rex_bit)
{
    return (field & 7) | (decoder->rex & rex_bit ? 8 : 0);
}

/* Only numbers of one and of four bytes are of use. */
static s32 take_number(struct decoder *decoder, u32 size)
{
    s32 number = 0;
    if (size == 1)
        number = (decoder->bytes[decoder->at] ^ 0x80) - 0x80;
    else if (size == 4)
        memcpy(&number, decoder->bytes + decoder->at, size);
    decoder->at += size;
    return number;
}

static bool is_prefix(u8 byte)
{
    return byte && strchr("\x26\x2E\x36\x3E\x64\x65\x66\x67\xF0\xF2\xF3", byte);
}

/* AVX packs REX and the escapes into a prefix of its own, with one more register. Only BMI's is a general one. */
static void take_vector_prefix(struct decoder *decoder)
{
    bool is_long = decoder->opcode == 0xC4;
    u32 first = decoder->bytes[decoder->at++], last = is_long ? decoder->bytes[decoder->at++] : first;
    u32 map = is_long ? first & 0x1F : 1;
    decoder->rex = REX | (~first >> 5 & (is_long ? REX_R | REX_X | REX_B : REX_R));
    decoder->opcode = ESCAPED + (map == 1 ? decoder->bytes[decoder->at++] : map == 2 ? 0x38 : map == 3 ? 0x3A : 0);
    if (map == 2)
        decoder->clobbers = 1 << register_operand(~last >> 3 & 15).reg;
}

static void take_opcode(struct decoder *decoder)
{
    for (; decoder->at < MAX_INSTRUCTION_BYTES && is_prefix(decoder->bytes[decoder->at]); decoder->at++)
        decoder->is_short |= decoder->bytes[decoder->at] == 0x66;
    if ((decoder->bytes[decoder->at] & 0xF0) == REX)
        decoder->rex = decoder->bytes[decoder->at++];
    decoder->is_short &= !(decoder->rex & REX_W);
    decoder->opcode = decoder->bytes[decoder->at++];
    if (decoder->opcode == ESCAPE)
        decoder->opcode = ESCAPED + decoder->bytes[decoder->at++];
    else if (decoder->opcode == 0xC4 || decoder->opcode == 0xC5)
        take_vector_prefix(decoder);
    /* These two have one more byte of opcode, which changes nothing here. */
    decoder->at += decoder->opcode == ESCAPED + 0x38 || decoder->opcode == ESCAPED + 0x3A;
}

static void take_operands(struct decoder *decoder)
{
    u32 modrm = decoder->bytes[decoder->at++], mode = modrm >> 6, base = modrm & 7;
    decoder->middle = modrm >> 3 & 7;
    decoder->reg = register_operand(extended(decoder, decoder->middle, REX_R));
    bool has_index_byte = mode != 3 && base == 4, has_index = false;
    if (has_index_byte) {
        u32 index_byte = decoder->bytes[decoder->at++];
        base = index_byte & 7;
        has_index = extended(decoder, index_byte >> 3, REX_X) != 4;
    }
    decoder->other = register_operand(extended(decoder, base, REX_B));
    if (mode == 3)
        return;
    bool lacks_base = mode == 0 && base == 5;
    decoder->other.offset = take_number(decoder, mode == 1 ? 1 : mode == 2 || lacks_base ? 4 : 0);
    if (lacks_base && !has_index_byte)
        decoder->other.kind = OPERAND_BESIDE_PC;
    else
        decoder->other.kind = has_index || lacks_base ? OPERAND_ELSEWHERE : OPERAND_BESIDE_REGISTER;
}

static u32 constant_size(const struct decoder *decoder, char form)
{
    u32 usual = decoder->is_short ? 2 : 4;
    switch (form) {
    case '1':
    case 'b':
        return 1;
    case '2':
        return 2;
    case '4':
        return 4;
    case 'z':
    case 'Z':
        return usual;
    case 'v':
        return decoder->rex & REX_W ? 8 : usual;
    case 't':
        return decoder->middle > 1 ? 0 : decoder->opcode & 1 ? usual : 1;
    default:
        return 0;
    }
}

/* Without REX, the byte registers from 4 on are the second bytes of the first four. */
static struct operand written(const struct decoder *decoder, struct operand operand, bool is_byte)
{
    for (u32 number = 4; is_byte && !decoder->rex && operand.kind == OPERAND_REGISTER && number < 8; number++) {
        if (operand.reg == register_operand(number).reg)
            return register_operand(number - 4);
    }
    return operand;
}

static char group_writes(const struct decoder *decoder, char other)
{
    if (decoder->opcode <= 0x83)
        return decoder->middle == GROUP_CMP ? '.' : other;
    if (decoder->opcode <= 0xF7)
        return decoder->middle < 2 ? '.' : decoder->middle < 4 ? other : 'a';
    return decoder->middle < 2 ? other : '.';
}

static void find_writes(const struct decoder *decoder, struct instruction *instruction)
{
    char writes = (decoder->opcode < ESCAPED ? plain_writes : escaped_writes)[decoder->opcode % ESCAPED];
    if (writes == 'g' || writes == 'G')
        writes = group_writes(decoder, writes == 'g' ? 'm' : 'M');
    bool is_byte = strchr("RMX", writes) || (decoder->opcode & ~7U) == 0xB0;
    instruction->is_wide = writes == 'w';
    if (strchr("rR", writes))
        instruction->to = written(decoder, decoder->reg, is_byte);
    else if (strchr("mMxX", writes) || (writes == 'w' && decoder->other.kind != OPERAND_REGISTER))
        instruction->to = written(decoder, decoder->other, is_byte);
    else if (writes == 'o')
        instruction->to = written(decoder, register_operand(extended(decoder, decoder->opcode, REX_B)), is_byte);
    if (strchr("xX", writes))
        instruction->clobbers |= 1 << written(decoder, decoder->reg, is_byte).reg;
    if (strchr("xXas", writes) || (writes == 'o' && (decoder->opcode & ~7U) == 0x90))
        instruction->clobbers |= 1 << REG_AX;
    if (strchr("as", writes))
        instruction->clobbers |= 1 << REG_DX;
    if (writes == 's')
        instruction->clobbers |= 1 << REG_CX | 1 << REG_SI | 1 << REG_DI;
}

static void copy(struct instruction *instruction, struct operand from, s32 addend)
{
    instruction->effect = EFFECT_COPY;
    instruction->from = from;
    instruction->number = addend;
}

/* MOV, LEA, ADD, SUB, INC and DEC, of whole words. */
static void find_copy(const struct decoder *decoder, struct instruction *instruction)
{
    struct operand other = decoder->other;
    bool has_constant = decoder->opcode == 0x81 || decoder->opcode == 0x83;
    if (decoder->opcode == 0x89 || decoder->opcode == 0x8B)
        copy(instruction, decoder->opcode == 0x89 ? decoder->reg : other, 0);
    else if (decoder->opcode == 0x8D && other.kind == OPERAND_BESIDE_REGISTER)
        copy(instruction, (struct operand){OPERAND_REGISTER, other.reg, 0}, other.offset);
    else if (has_constant && decoder->middle == GROUP_ADD)
        copy(instruction, other, decoder->constant);
    else if (has_constant && decoder->middle == GROUP_SUB)
        copy(instruction, other, (s32)(0 - (u32)decoder->constant));
    else if (decoder->opcode == 0xFF && decoder->middle < 2)
        copy(instruction, other, decoder->middle ? -1 : 1);
    instruction->is_sum = (decoder->opcode == 0x01 || decoder->opcode == 0x03) && other.kind == OPERAND_REGISTER;
}

static enum effect other_effect(const struct decoder *decoder)
{
    u32 opcode = decoder->opcode;
    if (opcode == ESCAPED + 0xB6)
        return EFFECT_LOAD_BYTE;
    if ((opcode & ~7U) == 0x50)
        return EFFECT_PUSH;
    if (opcode == 0xE8 || (opcode == 0xFF && decoder->middle == 2))
        return EFFECT_CALL;
    if ((opcode & ~15U) == 0x70 || (opcode & ~15U) == ESCAPED + 0x80)
        return EFFECT_BRANCH;
    if (opcode == 0xE9 || opcode == 0xEB)
        return EFFECT_JUMP;
    if (opcode == 0xFF && decoder->middle == 4)
        return EFFECT_INDIRECT_JUMP;
    return opcode == 0xC2 || opcode == 0xC3 || opcode == ESCAPED + 0x0B ? EFFECT_STOP : EFFECT_OTHER;
}

bool instruction_decode(const u8 *bytes, size_t size, struct instruction *instruction)
{
    struct decoder decoder = {0};
    size = size < MAX_INSTRUCTION_BYTES ? size : MAX_INSTRUCTION_BYTES;
    memcpy(decoder.bytes, bytes, size);
    take_opcode(&decoder);
    char form = (decoder.opcode < ESCAPED ? plain_forms : escaped_forms)[decoder.opcode % ESCAPED];
    if (strchr("mbZt", form))
        take_operands(&decoder);
    decoder.constant = take_number(&decoder, constant_size(&decoder, form));
    if (form == '!' || decoder.at > size)
        return false;

    *instruction = (struct instruction){
        .size = decoder.at,
        .effect = other_effect(&decoder),
        .clobbers = decoder.clobbers,
        .from = decoder.other,
        .number = decoder.constant,
    };
    find_writes(&decoder, instruction);
    if (decoder.rex & REX_W)
        find_copy(&decoder, instruction);
    if (instruction->effect == EFFECT_CALL)
        instruction->clobbers = (u16) ~(CALLEE_SAVED_MASK | 1 << REG_SP);
    return true;
}
