#include "tests/fuzz/check_frames.h"

#include "util/array.h"
#include "util/frame_names.h"

#include <assert.h>
#include <locale.h>
#include <string.h>
#include <wchar.h>

enum {
    /* Each byte of two texts may be spelled \xNN, and a few words go around them. */
    LONGEST_NAME = 2 * 4 * COG_TEXT_SIZE_MASK + 64
};

/* The C library is the judge, so that a fault of util/text.c cannot hide itself. */
static void check_text(const char *text)
{
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    assert(utf8);
    uselocale(utf8);

    size_t left = text ? strlen(text) : 0;
    assert(left <= LONGEST_NAME);
    for (mbstate_t state = {0}; left;) {
        wchar_t character = (unsigned char)*text;
        size_t size = character < 0x80 ? 1 : mbrtowc(&character, text, left, &state);
        assert(size >= 1 && size <= 4 && character <= 0x10FFFF);
        assert(character >= 0x20 && (character < 0x7F || character >= 0xA0));
        text += size;
        left -= size;
    }
}

void check_spot(const struct cog_code *code, const struct cog_blocks *blocks, struct cog_spot spot)
{
    if (!blocks->count || spot.block == COG_UNKNOWN)
        return;
    assert(spot.block < blocks->count);
    const struct cog_block *block = &blocks->items[spot.block];
    if (spot.pc != COG_UNKNOWN) {
        assert(block->start_pc <= spot.pc && spot.pc < block->end_pc);
        assert(cog_decode(&code->parts[block->part], spot.pc, &(struct cog_instruction){0}));
    }
}

static void check_frames_spot(const struct cog_frame *frame)
{
    struct cog_spot spot = {frame->spot.block, frame->spot.pc ?: COG_UNKNOWN};
    assert(frame->code_id == (frame->code ? frame->code->id : 0));
    assert(spot.block != COG_UNKNOWN || spot.pc == COG_UNKNOWN);
    if (!frame->code) {
        assert((spot.block == 0 || spot.block == COG_UNKNOWN) && spot.pc == COG_UNKNOWN);
        return;
    }
    assert(spot.block == 0 || strncmp(frame->name, BLOCK_PREFIX, strlen(BLOCK_PREFIX)) == 0);
    struct cog_blocks blocks = cog_list_blocks(frame->code);
    check_spot(frame->code, &blocks, spot);
    ARRAY_FREE(&blocks);
}

static void check_frame(const struct cog_frame *frame)
{
    check_text(frame->name);
    check_text(frame->receiver);
    assert(!frame->name || *frame->name);
    assert(!frame->receiver == !frame->receiver_number);
    if (!frame->name || frame->is_pic)
        assert(!frame->receiver && !frame->code && !frame->spot.block && !frame->spot.pc);
    check_frames_spot(frame);
}

void check_frames(const struct cog_frames *walked)
{
    assert(walked->stack.end < COG_END_COUNT && walked->count <= COG_MAX_DEPTH);
    check_text(walked->process_name);
    check_frame(&walked->entry_leaf);
    check_frame(&walked->new_method_leaf);
    check_frame(&walked->caller_leaf);
    for (u32 i = 0; i < walked->count; i++)
        check_frame(&walked->frames[i]);
}
