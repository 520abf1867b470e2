/* Damages a small heap, before its reading and during it, and asks for its holders. The damages fall on the words that
 * are not 0. */
#include "tests/unit/graph/made_heap.h"

#include <assert.h>

enum damage_kind {
    REPLACE,
    FLIP_BIT,
    COPY_WORD,
    POINT_AT_WORD,
    MARRY_TO_WORD,
    SET_CLASS_AND_FORMAT,
    DAMAGE_KINDS,
};

struct __attribute__((packed)) damage {
    u8 kind, at_read; /* in fours */
    u16 victim;
    u64 operand;
};

enum {
    USED_BYTES = 64 * 1024,
    HEAP_READING_STEPS = 400,
};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static ARRAY(u64) addresses;
static const struct damage *damages;
static size_t damage_count, reads;

static void apply(const struct damage *damage)
{
    u64 *word = made_word(addresses.items[damage->victim % addresses.count]);
    u64 operand = damage->operand, other = addresses.items[operand % addresses.count];
    const u64 results[DAMAGE_KINDS] = {
        [REPLACE] = operand,
        [FLIP_BIT] = *word ^ 1ULL << operand % 64,
        [COPY_WORD] = *made_word(other),
        [POINT_AT_WORD] = other,
        [MARRY_TO_WORD] = other + 1,
        [SET_CLASS_AND_FORMAT] = (*word & ~0x1F00003FULL) | (operand & 0x1F00003F),
    };
    *word = results[damage->kind % DAMAGE_KINDS];
}

static void damage_when_due(u64 address __attribute__((unused)), size_t size __attribute__((unused)))
{
    for (size_t i = 0; i < damage_count; i++) {
        if (4U * damages[i].at_read == reads)
            apply(&damages[i]);
    }
    reads++;
}

static void make_heap(void)
{
    made_heap_create();
    u64 list = made.nil, array = made_object(COG_OLD_SPACE, MADE_ARRAY, 12);
    for (u64 i = 0; i < 12; i++) {
        list = made_node(i % COG_SPACE_COUNT, list, made_object(i % 3, MADE_LEAF, i));
        made_store(array, i, i % 2 ? list : made.nil);
    }
    made_global("List", list);
    *made.temporary = array;
    addresses.count = 0;
    for (u64 address = made.start; address < made.start + USED_BYTES; address += WORD) {
        if (*made_word(address))
            ARRAY_PUSH(&addresses, address);
    }
}

static void check(const struct cog_holders *holders)
{
    u64 bytes = 0;
    for (size_t i = 0; i < holders->steps.count; i++) {
        assert(holders->steps.items[i].parent <= i && holders->steps.items[i].name < holders->names.texts.count);
        bytes += holders->steps.items[i].own.bytes;
    }
    assert(bytes == holders->facts.live.bytes && holders->facts.doubted.bytes <= bytes);
    assert((s64)holders->facts.unreachable.bytes >= 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    damages = (const struct damage *)bytes;
    damage_count = size / sizeof *damages;
    for (int is_for_paths = 0; is_for_paths < 2; is_for_paths++) {
        make_heap();
        reads = 0;
        made.on_read = damage_when_due;
        made.steps_left = HEAP_READING_STEPS;
        made.has_time_to_spare = is_for_paths;
        struct cog_holders holders = made_ask(is_for_paths ? "Leaf" : NULL);
        check(&holders);
        assert(damage_count || holders.facts.live.instances >= 12);
        cog_holders_clear(&holders);
    }
    return 0;
}
