/* Own and total time by method, class, Smalltalk Process and VM, over the last few slices of a recording. A slice is
 * the samples between two refreshes of `top`. */
#pragma once

#include "cog/heap/processes.h"
#include "daemon/host/account.h"
#include "daemon/model/sample.h"

enum top_view {
    TOP_METHODS,
    TOP_CLASSES,
    TOP_PROCESSES,
    TOP_VMS,
    TOP_VIEW_COUNT,
};

enum {
    /* Past this, a view's new names share one row. */
    TOP_MAX_ROWS = 20000,
    /* The same while the account has no room. */
    TOP_ASSURED_ROWS = 200,
};

#define TOP_OTHER_NAME "[other]"

/* Weights, in the unit of the recording's mode. */
struct top_amounts {
    uint64_t own, total, gc;
    uint64_t by_state[COG_STATE_COUNT]; /* of a Process, where its samples tell */
};

struct top_row {
    const char *name;
    enum frame_kind kind; /* of a method */
    char vm_id[VM_ID_SIZE];
    uint32_t pid, process_id, priority;
    /* The rest is about Processes. Those with neither a name nor a hash get a row for each origin. */
    bool is_thread;     /* the row is the time of a thread outside any Process */
    const char *origin; /* as process_origin() gives it, if the Process has no name */
    uint32_t at_once;   /* the most that one reading found of them, in the last slice that had any */
    struct top_amounts amounts;
};

struct top_totals {
    uint64_t covered_ns;
    struct sample_counts counts;
    uint64_t gc, weight;
};

struct top_table;

/* With a `window` of 0, no slice is ever dropped. The table's memory is charged to `account`. */
struct top_table *top_table_new(uint32_t window, struct account *account);
void top_table_free(struct top_table *table);

/* The rows of methods are by their names with the profile's details, and those of classes with its receivers. */
void top_table_add_slice(struct top_table *table, const struct profile *profile, uint64_t length_ns);
/* Moves the window on, as an empty slice of no length would. */
void top_table_skip_slice(struct top_table *table);

struct top_totals top_table_totals(const struct top_table *table);

size_t top_table_row_count(const struct top_table *table, enum top_view view);

/* The first `limit` rows by own time and the first `limit` by total time, by falling own time, as an array to free().
 * The rows are good until the next slice. */
const struct top_row **top_table_rows(const struct top_table *table, enum top_view view, size_t limit, size_t *count);
