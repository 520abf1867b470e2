/* The side of sources.h that belongs to whoever owns the VM: what reads the texts, and when. Nothing here blocks. */
#pragma once

#include "daemon/host/jobs.h"
#include "daemon/symbolize/sources.h"

struct source_batch {
    const struct cog_code *const *codes;
    struct cog_listing *listings; /* one for each, zeroed */
    size_t count;

    /* The answer. A lister may stop early, and is then asked for the rest. */
    size_t done;
    bool has_failed; /* at the code after those that are done */
    u32 beats;       /* of its parser's CPU time */
};

/* Put it first in a struct of your own. Its functions run in one job at a time, and may block. */
struct source_lister {
    /* It comes before each batch. Returns whether it has all the files. */
    bool (*find_files)(struct source_lister *lister);
    void (*list)(struct source_lister *lister, struct source_batch *batch);
    void (*free)(struct source_lister *lister);
};

/* `account` pays for all that it holds and does. */
struct vm_sources *vm_sources_new(struct jobs *jobs, struct account *account);

/* Call it at most once. Until then nothing is read. It takes the lister, and has it find its files at once. */
void vm_sources_start(struct vm_sources *sources, struct source_lister *lister);

/* Has the files found again, as after a "save as". */
void vm_sources_move(struct vm_sources *sources);

/* Has what is wanted read for the last time, and the lister freed. */
void vm_sources_end(struct vm_sources *sources);

/* Starts a batch if one is due; with `is_eager`, they are due more often. Call it at least each second, until it
 * returns false after vm_sources_end(). */
bool vm_sources_tend(struct vm_sources *sources, bool is_eager);
