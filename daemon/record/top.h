/* A `top`: a recording that is read in slices, and the table over the last of them. Several requests may share one. */
#pragma once

#include "daemon/record/note_list.h"
#include "daemon/record/top_counters.h"
#include "daemon/record/top_lines.h"
#include "daemon/record/top_table.h"

#include <pthread.h>

struct top_options {
    uint64_t delay_ns; /* between two tables */
    uint32_t window;   /* in delays; 0 for the whole run */
};

struct top {
    struct top_options options;
    struct recording *recording;
    _Atomic uint32_t references;

    /* Where the top is shared, hold it to refresh or to read what follows. */
    pthread_mutex_t lock;
    struct top_table *table;
    struct top_counters counters;
    struct top_lines lines;
    struct recording_progress progress; /* as of the latest slice */
    uint64_t sliced_ns;                 /* monotonic */
};

/* The recording must be one `in_slices`. The caller holds one reference to the result. */
struct top *top_new(struct recording *recording, const struct top_options *options, struct account *account);
struct top *top_ref(struct top *top);
void top_unref(struct top *top);

/* How long it is until the next table is due. */
uint64_t top_wait_ns(const struct top *top);

/* Adds the samples since the last table, for whose methods' texts it may wait a moment. Returns whether the recording
 * goes on. */
bool top_refresh(struct top *top);

note_list top_notes(const struct top *top, const struct caller *caller);
