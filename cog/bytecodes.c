#include "cog/bytecodes.h"

#include "cog/layout.h"

enum {
    FIRST_QUICK_PRIMITIVE = 256,
    LAST_QUICK_PRIMITIVE = 519,
    SISTA_EXTEND_A = 224,
    SISTA_EXTEND_B = 225,
    MAX_PREFIXES = 8, /* enough for any 64-bit constant */
    DIRECTED_SUPER = 64,
};

/* The image has this table too, but the VM's inlined arithmetic fixes its order. Old images have blockCopy: for ~~,
 * and never send it. */
static const struct {
    const char *selector;
    u8 argument_count;
} special_selectors[32] = {
    {"+", 1},       {"-", 1},      {"<", 1},     {">", 1},       {"<=", 1},    {">=", 1},        {"=", 1},
    {"~=", 1},      {"*", 1},      {"/", 1},     {"\\\\", 1},    {"@", 1},     {"bitShift:", 1}, {"//", 1},
    {"bitAnd:", 1}, {"bitOr:", 1}, {"at:", 1},   {"at:put:", 2}, {"size", 0},  {"next", 0},      {"nextPut:", 1},
    {"atEnd", 0},   {"==", 1},     {"class", 0}, {"~~", 1},      {"value", 0}, {"value:", 1},    {"do:", 1},
    {"new", 0},     {"new:", 1},   {"x", 0},     {"y", 0},
};

struct decoder {
    const struct cog_part *part;
    struct cog_instruction *instruction;
    u32 a, b; /* what the prefixes add to the operands; `b` has a sign */
    bool is_cut_short;
};

static u32 next_byte(struct decoder *decoder)
{
    u32 at = decoder->instruction->next_pc++ - decoder->part->first_pc;
    decoder->is_cut_short |= at >= decoder->part->size;
    return decoder->is_cut_short ? 0 : decoder->part->bytes[at];
}

static bool make(struct decoder *decoder, enum cog_operation operation, u32 pops)
{
    decoder->instruction->operation = operation;
    decoder->instruction->pops = pops;
    return true;
}

static bool use(struct decoder *decoder, enum cog_operand operand, u32 index)
{
    decoder->instruction->operand = operand;
    decoder->instruction->index = index;
    return (operand != COG_LITERAL && operand != COG_LITERAL_VARIABLE) || index < decoder->part->literal_count;
}

static bool push(struct decoder *decoder, enum cog_operand operand, u32 index)
{
    if (!use(decoder, operand, index))
        return false;
    if (operand == COG_LITERAL) {
        decoder->instruction->symbol = decoder->part->literals[index].symbol;
        decoder->instruction->part = decoder->part->literals[index].part;
    }
    return make(decoder, COG_PUSH, 0);
}

static bool store(struct decoder *decoder, enum cog_operand operand, u32 index, bool pops)
{
    return operand != COG_LITERAL && use(decoder, operand, index) && make(decoder, COG_STORE, pops);
}

static bool answer(struct decoder *decoder, enum cog_operation operation, enum cog_operand operand)
{
    return use(decoder, operand, 0) && make(decoder, operation, operand == COG_TOP_OF_STACK);
}

static bool send_literal(struct decoder *decoder, u32 index, u32 argument_count, bool is_super)
{
    if (index >= decoder->part->literal_count || argument_count > UINT8_MAX)
        return false;
    decoder->instruction->index = index;
    decoder->instruction->symbol = decoder->part->literals[index].symbol;
    decoder->instruction->argument_count = argument_count;
    decoder->instruction->is_super = is_super;
    return make(decoder, COG_SEND, argument_count + 1);
}

static bool send_special(struct decoder *decoder, u32 index)
{
    decoder->instruction->index = index;
    decoder->instruction->symbol = special_selectors[index].selector;
    decoder->instruction->argument_count = special_selectors[index].argument_count;
    decoder->instruction->is_special = true;
    return make(decoder, COG_SEND, special_selectors[index].argument_count + 1U);
}

/* `distance` may be negative. Call this after the last operand has been read. */
static bool reach(struct decoder *decoder, u32 distance)
{
    decoder->instruction->target = decoder->instruction->next_pc + distance;
    return decoder->instruction->target - decoder->part->first_pc <= decoder->part->size;
}

static bool jump(struct decoder *decoder, enum cog_operation operation, u32 distance)
{
    return reach(decoder, distance) && make(decoder, operation, operation != COG_JUMP);
}

static bool embed_block(struct decoder *decoder, u32 argument_count, u32 copied_count, u32 size)
{
    decoder->instruction->argument_count = argument_count;
    return (s32)size > 0 && reach(decoder, size) && make(decoder, COG_MAKE_EMBEDDED_BLOCK, copied_count);
}

static bool make_array(struct decoder *decoder)
{
    u32 byte = next_byte(decoder);
    decoder->instruction->index = byte & 127;
    return make(decoder, COG_MAKE_ARRAY, byte > 127 ? byte & 127 : 0);
}

static bool call_primitive(struct decoder *decoder)
{
    u32 low = next_byte(decoder);
    decoder->instruction->index = next_byte(decoder) << 8 | low;
    /* Elsewhere it is an inlined primitive, which only the experimental Sista VM runs. */
    return decoder->instruction->pc == decoder->part->first_pc && make(decoder, COG_CALL_PRIMITIVE, 0);
}

/* Both sets have these three in a row: push, store, and store with a pop. */
static bool use_shared_temporary(struct decoder *decoder, u32 which)
{
    u32 index = next_byte(decoder);
    next_byte(decoder);
    return which ? store(decoder, COG_SHARED_TEMPORARY, index, which == 2) : push(decoder, COG_SHARED_TEMPORARY, index);
}

/* Both sets have them in this order. */
static const enum cog_operand short_operands[] = {COG_SELF, COG_CONSTANT, COG_CONSTANT, COG_NIL_VALUE,
                                                  COG_TOP_OF_STACK};

static bool decode_v3_anything(struct decoder *decoder)
{
    u32 byte = next_byte(decoder), index = next_byte(decoder);
    switch (byte >> 5) {
    case 0 ... 1:
        return send_literal(decoder, index, byte & 31, byte >> 5);
    case 2:
        return push(decoder, COG_INSTANCE_VARIABLE, index);
    case 3:
        return push(decoder, COG_LITERAL, index);
    case 4:
        return push(decoder, COG_LITERAL_VARIABLE, index);
    case 5 ... 6:
        return store(decoder, COG_INSTANCE_VARIABLE, index, byte >> 5 == 6);
    default:
        return store(decoder, COG_LITERAL_VARIABLE, index, false);
    }
}

static bool decode_v3(struct decoder *decoder, u32 opcode)
{
    static const enum cog_operand operands[] = {COG_INSTANCE_VARIABLE, COG_TEMPORARY, COG_LITERAL,
                                                COG_LITERAL_VARIABLE};
    u32 byte, high;
    switch (opcode) {
    case 0 ... 31:
        return push(decoder, operands[opcode >> 4], opcode & 15);
    case 32 ... 95:
        return push(decoder, operands[(opcode >> 5) + 1], opcode & 31);
    case 96 ... 111:
        return store(decoder, operands[opcode >> 3 & 1], opcode & 7, true);
    case 112 ... 115:
        return push(decoder, short_operands[opcode - 112], 0);
    case 116 ... 119:
        return push(decoder, COG_CONSTANT, 0);
    case 120 ... 124:
        return answer(decoder, COG_RETURN, short_operands[opcode - 120]);
    case 125:
        return answer(decoder, COG_RETURN_FROM_BLOCK, COG_TOP_OF_STACK);
    case 128:
        byte = next_byte(decoder);
        return push(decoder, operands[byte >> 6], byte & 63);
    case 129 ... 130:
        byte = next_byte(decoder);
        return store(decoder, operands[byte >> 6], byte & 63, opcode == 130);
    case 131:
    case 133:
        byte = next_byte(decoder);
        return send_literal(decoder, byte & 31, byte >> 5, opcode == 133);
    case 132:
        return decode_v3_anything(decoder);
    case 134:
        byte = next_byte(decoder);
        return send_literal(decoder, byte & 63, byte >> 6, false);
    case 135:
        return make(decoder, COG_POP, 1);
    case 136:
        return make(decoder, COG_DUPLICATE, 0);
    case 137:
        return push(decoder, COG_THIS_CONTEXT, 0);
    case 138:
        return make_array(decoder);
    case 139:
        return call_primitive(decoder);
    case 140 ... 142:
        return use_shared_temporary(decoder, opcode - 140);
    case 143:
        byte = next_byte(decoder);
        high = next_byte(decoder);
        return embed_block(decoder, byte & 15, byte >> 4, high << 8 | next_byte(decoder));
    case 144 ... 159:
        return jump(decoder, opcode < 152 ? COG_JUMP : COG_JUMP_IF_FALSE, (opcode & 7) + 1);
    case 160 ... 167:
        return jump(decoder, COG_JUMP, (opcode - 164) * 256 + next_byte(decoder));
    case 168 ... 175:
        return jump(decoder, opcode < 172 ? COG_JUMP_IF_TRUE : COG_JUMP_IF_FALSE,
                    (opcode & 3) << 8 | next_byte(decoder));
    case 176 ... 207:
        return send_special(decoder, opcode - 176);
    case 208 ... 255:
        return send_literal(decoder, opcode & 15, (opcode - 208) >> 4, false);
    default:
        return false;
    }
}

static bool decode_sista_send(struct decoder *decoder, bool is_super)
{
    u32 byte = next_byte(decoder);
    /* A full block does not know its class, so it pushes that too. */
    bool is_directed = is_super && decoder->b >= DIRECTED_SUPER;
    u32 many_arguments = is_directed ? decoder->b % DIRECTED_SUPER : decoder->b;
    if (!send_literal(decoder, decoder->a << 5 | byte >> 3, many_arguments << 3 | (byte & 7), is_super))
        return false;
    decoder->instruction->pops += is_directed;
    return true;
}

static bool decode_sista_full_block(struct decoder *decoder)
{
    u32 index = decoder->a << 8 | next_byte(decoder), byte = next_byte(decoder);
    bool takes_receiver = byte >> 7;
    return push(decoder, COG_LITERAL, index) && make(decoder, COG_MAKE_FULL_BLOCK, (byte & 63) + takes_receiver);
}

static bool decode_sista(struct decoder *decoder, u32 opcode)
{
    static const enum cog_operand operands[] = {COG_INSTANCE_VARIABLE, COG_LITERAL_VARIABLE, COG_LITERAL};
    static const enum cog_operation jumps[] = {COG_JUMP, COG_JUMP_IF_TRUE, COG_JUMP_IF_FALSE};
    u32 byte;
    switch (opcode) {
    case 0 ... 31:
        return push(decoder, operands[opcode >> 4], opcode & 15);
    case 32 ... 63:
        return push(decoder, COG_LITERAL, opcode & 31);
    case 64 ... 75:
        return push(decoder, COG_TEMPORARY, opcode & 15);
    case 76 ... 79:
        return push(decoder, short_operands[opcode - 76], 0);
    case 80 ... 81:
        return push(decoder, COG_CONSTANT, 0);
    case 82:
        return push(decoder, COG_THIS_CONTEXT, decoder->b);
    case 83:
        return make(decoder, COG_DUPLICATE, 0);
    case 88 ... 92:
        return answer(decoder, COG_RETURN, short_operands[opcode - 88]);
    case 93 ... 94:
        return answer(decoder, COG_RETURN_FROM_BLOCK, opcode == 93 ? COG_NIL_VALUE : COG_TOP_OF_STACK);
    case 95:
        return make(decoder, COG_DO_NOTHING, 0);
    case 96 ... 127:
        return send_special(decoder, opcode - 96);
    case 128 ... 175:
        return send_literal(decoder, opcode & 15, (opcode - 128) >> 4, false);
    case 176 ... 199:
        return jump(decoder, jumps[(opcode - 176) >> 3], (opcode & 7) + 1);
    case 200 ... 215:
        return store(decoder, opcode < 208 ? COG_INSTANCE_VARIABLE : COG_TEMPORARY, opcode & 7, true);
    case 216:
        return make(decoder, COG_POP, 1);
    case 226 ... 228:
        return push(decoder, operands[opcode - 226], decoder->a << 8 | next_byte(decoder));
    case 229:
        return push(decoder, COG_TEMPORARY, next_byte(decoder));
    case 231:
        return make_array(decoder);
    case 232 ... 233:
        next_byte(decoder);
        return push(decoder, COG_CONSTANT, 0);
    case 234 ... 235:
        return decode_sista_send(decoder, opcode == 235);
    case 237 ... 239:
        return jump(decoder, jumps[opcode - 237], decoder->b << 8 | next_byte(decoder));
    case 240 ... 241:
    case 243 ... 244:
        return store(decoder, operands[(opcode - 240) % 3], decoder->a << 8 | next_byte(decoder), opcode < 243);
    case 242:
    case 245:
        return store(decoder, COG_TEMPORARY, next_byte(decoder), opcode == 242);
    case 248:
        return call_primitive(decoder);
    case 249:
        return decode_sista_full_block(decoder);
    case 250:
        byte = next_byte(decoder);
        return embed_block(decoder, (decoder->a & 15) << 3 | (byte & 7), (decoder->a >> 4 & 15) << 3 | (byte >> 3 & 7),
                           decoder->b << 8 | next_byte(decoder));
    case 251 ... 253:
        return use_shared_temporary(decoder, opcode - 251);
    default:
        return false;
    }
}

/* Returns the opcode that follows them. */
static u32 read_prefixes(struct decoder *decoder)
{
    bool has_b = false;
    u32 opcode = next_byte(decoder);
    for (int i = 0; i < MAX_PREFIXES && (opcode == SISTA_EXTEND_A || opcode == SISTA_EXTEND_B); i++) {
        u32 byte = next_byte(decoder);
        if (opcode == SISTA_EXTEND_A) {
            decoder->a = decoder->a << 8 | byte;
        } else {
            decoder->b = has_b || byte < 128 ? decoder->b << 8 | byte : byte - 256;
            has_b = true;
        }
        opcode = next_byte(decoder);
    }
    return opcode;
}

bool cog_part_is_sista(const struct cog_part *part)
{
    return (s64)part->header < 0;
}

bool cog_decode(const struct cog_part *part, u32 pc, struct cog_instruction *instruction)
{
    *instruction = (struct cog_instruction){.pc = pc, .next_pc = pc};
    struct decoder decoder = {.part = part, .instruction = instruction};
    bool is_sista = cog_part_is_sista(part);
    u32 opcode = is_sista ? read_prefixes(&decoder) : next_byte(&decoder);
    instruction->opcode = (u8)opcode;
    return (is_sista ? decode_sista(&decoder, opcode) : decode_v3(&decoder, opcode)) && !decoder.is_cut_short;
}

u32 cog_part_end(const struct cog_part *part)
{
    u32 furthest = 0, endless_loop_end = 0;
    struct cog_instruction at = {.next_pc = part->first_pc};
    while (cog_decode(part, at.next_pc, &at)) {
        if (at.operation == COG_CALL_PRIMITIVE && at.index >= FIRST_QUICK_PRIMITIVE && at.index <= LAST_QUICK_PRIMITIVE)
            return at.next_pc;
        if (at.target > furthest)
            furthest = at.target;
        if (at.pc < furthest)
            continue;
        if (at.operation == COG_RETURN || at.operation == COG_RETURN_FROM_BLOCK)
            return at.next_pc;
        /* A compiler may leave out the return that nothing reaches. */
        if (at.operation == COG_JUMP && !endless_loop_end)
            endless_loop_end = at.next_pc;
    }
    return endless_loop_end;
}

static bool add_part(struct cog_blocks *blocks, const struct cog_code *code, u32 index, u32 outer, u32 made_at)
{
    const struct cog_part *part = &code->parts[index];
    struct cog_block block = {
        .part = index,
        .start_pc = part->first_pc,
        .end_pc = cog_part_end(part),
        .outer = outer,
        .made_at = made_at,
        .argument_count = (u32)method_argument_count(part->header),
    };
    ARRAY_PUSH(blocks, block);
    return block.end_pc != 0;
}

/* The parts are at most COG_MAX_PARTS deep. Embedded blocks can nest far deeper, so they are left through `outer`. */
static bool add_inner_blocks(struct cog_blocks *blocks, const struct cog_code *code, bool is_listed[COG_MAX_PARTS])
{
    u32 current = (u32)blocks->count - 1;
    const struct cog_block whole = blocks->items[current];
    struct cog_instruction at = {.next_pc = whole.start_pc};
    while (at.next_pc < whole.end_pc && cog_decode(&code->parts[whole.part], at.next_pc, &at)) {
        while (at.pc >= blocks->items[current].end_pc)
            current = blocks->items[current].outer;
        if (at.next_pc > blocks->items[current].end_pc)
            return false;
        if (at.operation == COG_MAKE_EMBEDDED_BLOCK) {
            if (at.target > blocks->items[current].end_pc)
                return false;
            struct cog_block block = {whole.part, at.next_pc, at.target, current, at.pc, at.argument_count, true};
            current = (u32)blocks->count;
            ARRAY_PUSH(blocks, block);
        } else if (at.part && !is_listed[at.part]) {
            is_listed[at.part] = true;
            if (!add_part(blocks, code, at.part, current, at.pc) || !add_inner_blocks(blocks, code, is_listed))
                return false;
        }
    }
    return true;
}

struct cog_blocks cog_list_blocks(const struct cog_code *code)
{
    struct cog_blocks blocks = {0};
    bool is_listed[COG_MAX_PARTS] = {false};
    if (!add_part(&blocks, code, 0, 0, 0) || !add_inner_blocks(&blocks, code, is_listed))
        ARRAY_FREE(&blocks);
    return blocks;
}
