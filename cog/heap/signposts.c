#include "cog/heap/signposts.h"

enum {
    SPACING = 128 * 1024,
    MAX_SIGNPOSTS = 64 * 1024,
};

void cog_signposts_note(struct cog_signposts *signposts, struct spur_object object, u64 start, u64 bytes)
{
    if (start != signposts->run_end || header_is_pinned(object.header))
        return;
    signposts->run_end += bytes;
    size_t count = signposts->all.count;
    /* Only a hash tells an object from a like one that has taken its place. */
    if (header_hash(object.header) && count < MAX_SIGNPOSTS &&
        (count == 0 || start >= signposts->all.items[count - 1].end + SPACING))
        ARRAY_PUSH(&signposts->all, (struct cog_signpost){object.oop, header_identity(object.header), start + bytes});
}

u64 cog_signposts_rewind(struct cog_signposts *signposts, const struct cog_vm *vm, u64 heap_start)
{
    u64 used_end = heap_start + cog_vm_global(vm, COG_OLD_BYTES) - cog_vm_global(vm, COG_FREE_OLD_BYTES);
    size_t count = 0;
    for (; count < signposts->sure_count; count++) {
        const struct cog_signpost *signpost = &signposts->all.items[count];
        if (signpost->end > used_end || header_identity(cog_vm_word(vm, signpost->oop)) != signpost->identity)
            break;
    }
    signposts->all.count = signposts->sure_count = count;
    signposts->run_end = count ? signposts->all.items[count - 1].end : 0;
    return signposts->run_end;
}
