/* Feeds a run of walks to one name decoder. Each is a byte of choices, a byte for its size in items, and the items. */
#include "cog/versions.h"
#include "tests/fuzz/check_frames.h"
#include "util/map.h"
#include "util/memory.h"

#include <assert.h>
#include <string.h>

enum choice {
    OWN_HEADER = 1 << 0, /* the `struct cog_stack` is made of the input too */
    TAKES_THE_REST = 1 << 1,
};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* The daemon looks frames up by serial alone, so a serial that got another name would be a wrong frame. */
static void check_serials(struct map *name_by_serial, const struct cog_frames *walked)
{
    for (u32 i = 0; i < walked->count; i++) {
        const struct cog_frame *frame = &walked->frames[i];
        if (!frame->name)
            continue;
        u64 name = hash_text(frame->is_pic, frame->name) | 1, before = map_put(name_by_serial, frame->serial, name);
        assert(!before || before == name);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct cog_names *names = cog_names_new();
    struct map name_by_serial = {0};
    for (const uint8_t *end = bytes + size; end - bytes >= 2;) {
        size_t choices = bytes[0], wanted = bytes[1] * sizeof(struct cog_item), left = end - bytes - 2;
        size_t taken = choices & TAKES_THE_REST || wanted > left ? left : wanted;
        struct cog_stack stack = {.item_bytes = taken, .end = COG_END_COMPLETE};
        size_t header = choices & OWN_HEADER ? 0 : sizeof stack;

        /* A block of just that size, so that ASan sees a read past the end. */
        AUTO_FREE u8 *walk = xcalloc(header + taken ?: 1, 1);
        memcpy(walk, &stack, header);
        memcpy(walk + header, bytes + 2, taken);
        bytes += 2 + taken;

        const struct cog_frames *walked = cog_names_decode(names, &cog_version_find(0)->layout, walk, header + taken);
        check_frames(walked);
        check_serials(&name_by_serial, walked);
    }
    map_free(&name_by_serial);
    cog_names_free(names);
    return 0;
}
