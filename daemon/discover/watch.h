/* Hears of every fork and every mapping of code on the host, from perf's side band. The kernel only appends to a
 * buffer for each CPU, so other programs do not wait for the daemon, and it reads the news in batches. */
#pragma once

#include "cog/types.h"
#include "util/log.h"

struct watch;

struct watch_event {
    u32 pid;
    u32 parent_pid; /* of a fork; 0 for a mapping */
    u64 time_ns;
    u64 start, device, inode; /* inode 0: no file */
    u64 file_key;             /* the same for the same part of the same file */
};

int watch_new(struct watch **watch, struct error *error);
void watch_free(struct watch *watch);

/* Readable when a buffer is half full. */
int watch_fd(const struct watch *watch);

/* A CPU that went offline has lost its event for good. */
void watch_reopen(struct watch *watch);

/* Returns false if events were lost. */
bool watch_read(struct watch *watch, void (*handle)(void *context, const struct watch_event *event), void *context);
