/* What a file says about a profile besides its stacks, and the words and units for its weights. */
#pragma once

#include "profile/format.h"

/* A label with this key holds a sentence for the reader, such as that history was thinned. */
#define PROFILE_NOTE_KEY "note"

void profile_add_note(struct profile *profile, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Sums of weights. `total` includes the others. */
struct profile_summary {
    uint64_t total, lost, incomplete, truncated;
};

struct profile_summary profile_summarize(const struct profile *profile);

/* The title of the options, or else one that names the VMs. To be freed. */
char *profile_title(const struct profile *profile, const struct format_options *options);

/* One line each, to be freed: the counts, rate, times, host and labels; and a VM's id, pid and image. */
char *profile_describe(const struct profile *profile);
char *profile_describe_vm(const struct profile_track *vm);

/* One track for each VM, in the order of their first tracks, as an array to free(). */
const struct profile_track **profile_vms(const struct profile *profile, size_t *count);

/* Writes one JSON object: the mode, rate, times, host, details, labels, notes, VMs and the summary. */
void profile_write_metadata(const struct profile *profile, FILE *out);

/* The same but for the times, for the formats that hold lines of text: "mode", "rate", "detail", "host", "total",
 * "lost", "incomplete" and "truncated", a "vm" for each VM and a "label" (KEY=VALUE) for each label. */
void profile_list_facts(const struct profile *profile, void (*add)(void *context, const char *name, const char *value),
                        void *context);

/* One sample with no time or flags for each stack of each track, in the order of the tracks, as an array to free(). */
struct profile_sample *profile_sum_samples(const struct profile *profile, bool by_cpu, size_t *count);

const char *profile_mode_name(enum profile_mode mode); /* cpu, wall, alloc, retained */
const char *profile_unit_name(enum profile_mode mode); /* samples, microseconds, bytes */
const char *frame_kind_name(enum frame_kind kind);     /* smalltalk, vm, gc, library, kernel, missing, group */
const char *frame_kind_title(enum frame_kind kind);    /* for a legend */

/* PROFILE_MODE_COUNT if there is no such mode. */
enum profile_mode profile_mode_named(const char *name);

/* What pprof calls its weights: cpu, wall, alloc_space or inuse_space. */
const char *profile_pprof_type(const struct profile *profile);

/* The mode's name, but cpu for CPU time that is kept in microseconds. */
const char *profile_measure_name(const struct profile *profile);

/* The weight of one of the mode's units: 1 unless samples have fractions. */
uint64_t profile_weight_of_one(const struct profile *profile);

/* Whether weights stand for time: not bytes, nor samples at an unknown rate. */
bool profile_is_timed(const struct profile *profile);
/* The time that a weight stands for, where it does. */
uint64_t profile_weight_ns(const struct profile *profile, uint64_t weight);

/* A source's or library's path as the options want it shown; NULL for NULL. */
const char *shown_path(const char *path, const struct format_options *options);

/* The frame's line, or 0 where the options leave it out. */
uint32_t shown_line(const struct profile_frame *frame, const struct format_options *options);

/* What a file is to hold of a method's source. `method` is 0 in the result if there is nothing. */
struct profile_source shown_source(const struct profile *profile, uint64_t method,
                                   const struct format_options *options);

struct count_text {
    char text[40];
};

/* With commas between thousands. */
struct count_text count_format(uint64_t count);

/* A weight in the mode's unit, with its fraction: the first for people, and the second exact, for programs. */
struct count_text weight_count_format(const struct profile *profile, uint64_t weight);
struct count_text weight_number_format(const struct profile *profile, uint64_t weight);
