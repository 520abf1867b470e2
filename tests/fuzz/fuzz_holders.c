/* Damages a small heap, before its reading and during it, and asks for its holders. */
#include "tests/fuzz/heap_damage.h"
#include "tests/unit/graph/made_heap.h"

#include <assert.h>

enum {
    HEAP_READING_STEPS = 400
};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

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
    for (int is_for_paths = 0; is_for_paths < 2; is_for_paths++) {
        make_heap();
        size_t damage_count = heap_damage_plan(bytes, size);
        made.steps_left = HEAP_READING_STEPS;
        made.has_time_to_spare = is_for_paths;
        struct cog_holders holders = made_ask(is_for_paths ? "Leaf" : NULL);
        check(&holders);
        assert(damage_count || holders.facts.live.instances >= 12);
        cog_holders_clear(&holders);
    }
    return 0;
}
