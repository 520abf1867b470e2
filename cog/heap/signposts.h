/* Tells how much of old space a full collection has left where it was, so that a scan need not read that again.
 *
 * The collector slides live objects down, in their order. So within the run of objects at the start of the heap that
 * has no free chunk and no pinned object, one that is still in its place has lost none of those before it. Most of an
 * image is such a run. */
#pragma once

#include "cog/objects.h"
#include "util/array.h"

struct cog_signpost {
    u64 oop, identity, end;
};

/* Set `run_end` to the start of the heap. */
struct cog_signposts {
    ARRAY(struct cog_signpost) all;
    size_t sure_count; /* those that were noted while nothing moved */
    u64 run_end;
};

/* For each old object that a scan visits. */
void cog_signposts_note(struct cog_signposts *signposts, struct spur_object object, u64 start, u64 bytes);

/* After a full collection: returns the end of what seems unmoved, or 0, and forgets the rest. A dead object can look
 * alive from within a free chunk, so the caller must check that it finds all free bytes beyond that end. */
u64 cog_signposts_rewind(struct cog_signposts *signposts, const struct cog_vm *vm, u64 heap_start);
