/* Reports every fork and every mapping of code on the host, from perf's side-band events. The kernel only appends to a
 * buffer for each CPU, so other programs do not wait for the daemon, which reads the events in batches. */
#pragma once

#include "cog/types.h"
#include "util/log.h"

struct code_feed;

struct code_event {
    u32 pid;
    u32 parent_pid; /* of a fork; 0 for a mapping */
    u64 time_ns;
    u64 start, device, inode; /* inode 0: no file */
    u64 file_key;             /* the same for the same part of the same file */
};

int code_feed_new(struct code_feed **feed, struct error *error);
void code_feed_free(struct code_feed *feed);

/* Readable when a buffer is half full. */
int code_feed_fd(const struct code_feed *feed);

/* Call it when a CPU comes online: a CPU that went offline has lost its perf event for good. Returns 0, or a negative
 * errno if some CPU is not watched. */
int code_feed_reopen(struct code_feed *feed);

/* Returns false if events were lost. */
bool code_feed_read(struct code_feed *feed, void (*handle)(void *context, const struct code_event *event),
                    void *context);
