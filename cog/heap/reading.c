#include "cog/heap/processes.h"

bool cog_reading_is_fuller(const struct cog_reading *a, const struct cog_reading *b)
{
    if (a->all.count && !(a->lacks & COG_LACKS_SOME))
        return true;
    return a->all.count > b->all.count && (!b->all.count || b->lacks & COG_LACKS_SOME);
}

void cog_reading_copy(struct cog_reading *to, const struct cog_reading *from)
{
    ARRAY_RESERVE(&to->all, from->all.count);
    ARRAY_RESERVE(&to->frames, from->frames.count + 1);
    memcpy(to->all.items, from->all.items, from->all.count * sizeof *to->all.items);
    if (from->frames.count)
        memcpy(to->frames.items, from->frames.items, from->frames.count * sizeof *to->frames.items);
    to->all.count = from->all.count;
    to->frames.count = from->frames.count;
    to->switches = from->switches;
    to->left_out = from->left_out;
    to->epoch = from->epoch;
    to->lacks = from->lacks;
}
