/* Makes maps of methods that the input describes. Random bytes seldom make a CogMethod, so most of the input picks
 * pieces of one, each with the bytecode that it would come from, and the rest damages the result. */
#include "cog/bytecodes.h"
#include "cog/map.h"
#include "tests/fuzz/check_frames.h"
#include "tests/unit/cog/made_code.h"
#include "tests/unit/cog/made_machine.h"

#include <assert.h>

enum choice {
    IS_RAW = 1 << 0, /* the input is the copy, and also the CogMethod */
    IS_SISTA = 1 << 1,
    HAS_NO_FRAME = 1 << 2,
};

enum {
    MAX_PIECES = 30,
    PIECE_SIZE = 3,
    MAX_BYTECODES = MAX_PIECES * 4 + 1
};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void check_found(const struct cog_code *code, u32 part, const struct cog_blocks *blocks, struct cog_spot spot)
{
    check_spot(code, blocks, spot);
    assert(!blocks->count || spot.block == COG_UNKNOWN || blocks->items[spot.block].part == part);
}

static void check_maps(struct cog_code *code, const u8 *bytes, size_t size)
{
    if (!code)
        return;
    AUTO_FREE u8 *machine = xmemdup(bytes, size); /* so that a read past its end is caught */
    struct cog_blocks blocks = cog_list_blocks(code);
    for (u32 part = 0; part <= code->part_count; part++) {
        struct cog_map *map = cog_map_new(code, part, machine, size, &made_layout);
        assert(cog_map_bytes(map) <= 128 + 7 * (size + code->copy_size));
        for (u32 offset = 0; offset <= size + code->copy_size; offset++) {
            for (enum cog_position kind = COG_AT_UNKNOWN; kind <= COG_IN_BYTECODE_BLOCK; kind++)
                check_found(code, part, &blocks, cog_map_find(map, kind, offset));
            assert(offset < size || !cog_map_holds_receiver(map, offset));
        }
        cog_map_free(map);
    }
    ARRAY_FREE(&blocks);
    cog_code_release(code);
}

struct maker {
    struct made_machine machine;
    u8 bytecodes[MAX_BYTECODES];
    size_t size;
    bool is_sista;
    u32 block_pc; /* of the last embedded block */
};

static void add(struct maker *maker, u8 v3, u8 sista)
{
    maker->bytecodes[maker->size++] = maker->is_sista ? sista : v3;
}

static void add_piece(struct maker *maker, u8 kind, u8 a, u8 b)
{
    struct made_machine *machine = &maker->machine;
    switch (kind % 10) {
    case 0:
        add(maker, 208, 128);
        call_mapped(machine, SEND_ENTRY);
        break;
    case 1:
        add(maker, 152 + a % 8, 192 + a % 8);
        jump(machine, BRANCH, machine->size + b);
        call_mapped(machine, OTHER_ENTRY);
        break;
    case 2:
        add(maker, 144 + a % 8, 176 + a % 8);
        jump(machine, JUMP, machine->size + b);
        break;
    case 3:
        add(maker, 104, 208);
        EMIT(machine, LOAD_SELF STORE_TEMPORARY);
        break;
    case 4:
        add(maker, 96, 200);
        EMIT(machine, STORE_VARIABLE TEST_TAG "\x74\x05" CALL);
        break;
    case 5:
        add(maker, a % 2 ? 125 : 124, a % 2 ? 94 : 92);
        EMIT(machine, RETURN);
        break;
    case 6:
        add(maker, 143, 250);
        add(maker, 0, 0);
        if (!maker->is_sista)
            add(maker, 0, 0);
        add(maker, a % 16, a % 16);
        maker->block_pc = FIRST + (u32)maker->size;
        break;
    case 7:
        begin_block(machine, maker->block_pc);
        if (a % 2)
            build_frame(machine);
        break;
    case 8:
        add(maker, a, a);
        add(maker, b, b);
        break;
    default:
        emit(machine, (const char *)(u8[]){a, b}, 2);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (size < 2)
        return 0;
    u8 choices = bytes[0], piece_count = bytes[1] % MAX_PIECES;
    const u8 *at = bytes + 2, *end = bytes + size;
    if (choices & IS_RAW) {
        check_maps(cog_code_new("Made>>run", "run", at, size - 2), bytes, size);
        return 0;
    }

    struct maker maker = {.is_sista = choices & IS_SISTA};
    begin_method(&maker.machine);
    if (!(choices & HAS_NO_FRAME))
        build_frame(&maker.machine);
    for (; piece_count && end - at >= PIECE_SIZE && maker.machine.size < sizeof maker.machine.bytes / 2;
         piece_count--, at += PIECE_SIZE)
        add_piece(&maker, at[0], at[1], at[2]);
    add(&maker, 120, 88);
    EMIT(&maker.machine, RETURN);
    if (maker.block_pc)
        begin_dispatch(&maker.machine);
    end_method(&maker.machine);
    for (; end - at >= PIECE_SIZE; at += PIECE_SIZE)
        maker.machine.bytes[(at[0] << 8 | at[1]) % maker.machine.size] = at[2];

    struct made_part part = {maker.is_sista, maker.bytecodes, maker.size, {{.symbol = "a"}}}, parts[] = {part, part};
    parts[0].literals[1].part = 1;
    check_maps(make_code(parts, COUNT_OF(parts)), maker.machine.bytes, maker.machine.size);
    return 0;
}
