/* What the files of the Firefox Profiler's format share. A table there is an object with an array for each column. */
#pragma once

#include "profile/timeline.h"
#include "util/text_table.h"

/* A category's index is its frame kind. */
struct firefox_writer {
    FILE *out;
    const struct profile *profile;
    const struct format_options *options;
    struct timeline timeline;
    struct text_table strings;
    size_t counter_count;
};

/* Writes `,"name":[...]`, with `value` evaluated for each `row` below `count`. */
#define FIREFOX_COLUMN(out, name, row, count, value)                                                                   \
    do {                                                                                                               \
        fputs(",\n\"" name "\":[", out);                                                                               \
        for (size_t row = 0; row < (count); row++) {                                                                   \
            if (row > 0)                                                                                               \
                fputc_unlocked(',', out);                                                                              \
            (value);                                                                                                   \
        }                                                                                                              \
        fputc(']', out);                                                                                               \
    } while (0)

/* A column in which every row has the same JSON. */
void firefox_write_constant(FILE *out, const char *name, size_t count, const char *json);
void firefox_write_ms(FILE *out, uint64_t ns);

/* The members "shared" and "counters", and a thread's "markers". The first comes last, since it holds the strings. */
void firefox_write_shared(struct firefox_writer *writer);
void firefox_write_counters(struct firefox_writer *writer);
void firefox_write_markers(struct firefox_writer *writer, const struct timeline_lane *lane, bool owns_thread,
                           const uint32_t *activities);

/* By the timeline's stacks: the index + 1 of the frame, such as [scavenge], that says what the VM was doing; or 0. */
uint32_t *firefox_find_activities(const struct timeline *timeline);
