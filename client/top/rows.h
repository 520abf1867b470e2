/* One view of the daemon's live table, filtered and sorted, for the screen and for plain output alike. */
#pragma once

#include "client/json.h"
#include "profile/profile.h"
#include "util/array.h"

enum top_view {
    TOP_METHODS,
    TOP_CLASSES,
    TOP_PROCESSES,
    TOP_VMS,
    TOP_VIEW_COUNT,
};

enum top_order {
    TOP_BY_OWN,
    TOP_BY_TOTAL,
    TOP_BY_NAME,
    TOP_ORDER_COUNT,
};

/* As in the options; a view's is also its field in the API. */
extern const char *const top_view_names[TOP_VIEW_COUNT];
extern const char *const top_order_names[TOP_ORDER_COUNT];
/* The heading of the column of names. */
extern const char *const top_view_headings[TOP_VIEW_COUNT];

struct top_settings {
    enum frame_detail details;
    enum top_view view;
    enum top_order order;
    char filter[128];
};

struct top_row {
    char *name;
    const char *kind; /* borrowed from the table; "" where it has none */
    double own_s, total_s;
    double own_percent, total_percent, gc_percent; /* of all the CPU time in the table; `gc_percent` of the row's */
};

typedef ARRAY(struct top_row) top_rows;

top_rows top_rows_of(const cJSON *table, const struct top_settings *settings);
void top_rows_free(top_rows *rows);

/* How many rows of the view the daemon did not send. */
uint64_t top_rows_left_out(const cJSON *table, enum top_view view);

/* A sentence on rows of the view that may each stand for several Processes, or NULL. */
const char *top_caveat(const cJSON *table, enum top_view view);

bool top_view_has_gc(enum top_view view);

/* Which VMs; and their CPU, GC share and samples. Both are to be freed. */
char *top_title(const cJSON *table);
char *top_summary(const cJSON *table);
/* Their memory; and the rates of their own counters. Both are to be freed, and empty where nothing is known. */
char *top_memory(const cJSON *table);
char *top_rates(const cJSON *table);
