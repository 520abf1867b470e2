/* Every Smalltalk Process of one VM, as plain data. */
#pragma once

#include "cog/heap/processes.h"
#include "util/log.h"

/* History stores these bits on disk, so add new ones only at the end. */
enum dump_note {
    DUMP_LACKS_PROCESSES = 1 << 0,
    DUMP_PAST_LIMIT = 1 << 1,
    DUMP_LACKS_RUNNING = 1 << 2,
    DUMP_SWITCHED = 1 << 3,
    DUMP_IN_COLLECTION = 1 << 4,
};

/* `name` and each frame are indices into the dump's `names`. From `first_frame` on come `native_count` native and
 * kernel frames, then the Smalltalk ones, each group with the innermost first. */
struct dumped_process {
    uint32_t name, id, priority;
    enum cog_process_state state;
    uint32_t first_frame, native_count, smalltalk_count;
};

/* A zeroed dump is empty. */
struct dump {
    uint64_t time_ns; /* steady time */
    uint32_t notes;
    ARRAY(struct dumped_process) processes; /* the running one first, then by state and falling priority */
    ARRAY(uint32_t) frames;
    struct text_table names;
};

void dump_free(struct dump *dump);

/* A sentence for the reader; NULL for a bit that has none. */
const char *dump_note_text(enum dump_note note);
