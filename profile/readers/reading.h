/* What the readers share: a profile under construction that keeps to the limits of profile/read.h.
 *
 * The first limit that is passed sticks in `problem`. A reader then stops, and adds the place. */
#pragma once

#include "profile/profile.h"
#include "profile/read.h"
#include "util/log.h"

#define UTF8_MARK "\xEF\xBB\xBF"

struct stack_facts {
    uint32_t depth;
    uint32_t last_sample; /* its index + 1, or 0 */
    uint16_t flags;
};

struct reading {
    struct profile *profile;
    const char *problem;
    struct read_options options;
    bool has_order; /* the format keeps the order of samples, so equal ones must stay apart */
    ARRAY(struct stack_facts) stacks;
    ARRAY(double) weights; /* by sample; they become whole numbers at the end */
};

void reading_begin(struct reading *reading);
int reading_finish(struct reading *reading, struct profile **result, struct error *error);
void reading_free(struct reading *reading);

/* For a file that does not say. What is not recognised is FRAME_LIBRARY. */
enum frame_kind guess_frame_kind(const char *name);

uint32_t reading_frame(struct reading *reading, const struct profile_frame *frame);
uint32_t reading_call(struct reading *reading, uint32_t stack, uint32_t frame);
void reading_add_sample(struct reading *reading, uint32_t stack, uint32_t track, uint16_t cpu, double weight);
void reading_add_label(struct reading *reading, const char *key, const char *value);
void reading_add_source(struct reading *reading, const struct profile_source *source);
/* `keys` is a list for --detail. Those that are not known, as from a later version, are passed over. */
void reading_set_details(struct reading *reading, const char *keys);

/* The nanoseconds in a unit of time, or 0 for any other unit. */
double nanoseconds_in(const char *unit);
/* The rate of samples of this length, or 0 if it is not close to a whole one. */
uint32_t rate_of_period(double period_ns);

/* Whether the first bytes of a larger file can be pprof. */
bool pprof_may_begin_with(const char *bytes, size_t size);

/* Each returns 0 or -EBADMSG. */
int pprof_read(struct reading *reading, const char *bytes, size_t size, struct error *error);
int raw_read(struct reading *reading, const char *bytes, size_t size, struct error *error);
int speedscope_read(struct reading *reading, const char *bytes, size_t size, struct error *error);
