/* Asks what keeps a VM's objects alive. The work is done by a parser, so that it cannot use up the daemon's memory. */
#pragma once

#include "cog/graph/holders.h"
#include "daemon/inspect/heap_watch.h"

struct heap_holders {
    struct cog_holders found;
    uint64_t time_ns; /* steady time */
};

/* `class_name` is as in struct cog_question. `pause` is called now and then, and ends the work by failing. */
int heap_holders_find(struct heap_holders *holders, struct inspection *inspection, struct account *account,
                      const char *class_name, watch_pause *pause, void *context, struct error *error);
void heap_holders_clear(struct heap_holders *holders);
