/* The profile model that every format is written from and read into.
 *
 * Frames, stacks and tracks are interned: equal ones have equal ids. A stack is a node of a prefix tree, and its
 * parent's id is always lower than its own. All text is clean (util/text.h) and owned by the profile. Read the
 * arrays freely; add to them through the functions. */
#pragma once

#include "util/array.h"

#include <stdbool.h>
#include <stdint.h>

/* The store keeps these numbers: add only at the end. */
enum frame_kind {
    FRAME_SMALLTALK,
    FRAME_VM,      /* the VM's C code, trampolines, inline caches, [JIT compile], [code compaction], [idle] */
    FRAME_GC,      /* [scavenge], [full GC] and the VM's code below them */
    FRAME_LIBRARY, /* a plugin or a library */
    FRAME_KERNEL,
    FRAME_MISSING, /* [truncated], [incomplete: REASON], [lost] */
    FRAME_GROUP,   /* a root that a key of --by adds */
    FRAME_KIND_COUNT,
};

/* What a stack can tell beyond its methods, as bits. */
enum frame_detail {
    DETAIL_RECEIVER = 1 << 0,
    DETAIL_BLOCK = 1 << 1,
    DETAIL_LINE = 1 << 2,
    DETAIL_ALL = DETAIL_RECEIVER | DETAIL_BLOCK | DETAIL_LINE, /* that a Smalltalk frame can have */
    DETAIL_CLASS = 1 << 3,                                     /* of an allocated object, in a last frame of its own */
    DETAIL_ALL_WITH_CLASS = DETAIL_ALL | DETAIL_CLASS,
};

/* For a block or a pc that was looked for and not found. */
#define PROFILE_UNKNOWN UINT32_MAX

/* Text that is absent is NULL; a number that is absent is 0. A Smalltalk frame's name has no detail in it until
 * profile/show_details.h puts it there. */
struct profile_frame {
    const char *name;
    const char *library;        /* a native frame's file, as a path */
    const char *file;           /* its source */
    const char *receiver_class; /* where it is not the method's own class; NAME_OF_UNKNOWN_CLASS if it is not known */
    uint64_t address;           /* within `library`, as linked */
    uint32_t line;              /* in a method, the selector's is 1 */
    uint32_t bytecode_pc;       /* stands in for a line that is not known */
    enum frame_kind kind;
    bool inlined;
    uint32_t block;         /* which of its method's, from 1 */
    uint64_t method;        /* tells the versions of a method apart, and finds its source */
    const char *plain_name; /* where `name` shows details: the name without them */
};

static inline const char *frame_plain_name(const struct profile_frame *frame)
{
    return frame->plain_name ? frame->plain_name : frame->name;
}

/* The text of one version of a method, or else why there is none. */
struct profile_source {
    uint64_t method;
    const char *text;   /* each line ends in \n, but for the last; tabs stay */
    const char *reason; /* a clause, as in "there are no lines because ..." */
};

/* Stack 0 is the empty one, and the parent of every root. */
#define PROFILE_EMPTY_STACK 0u

struct profile_stack {
    uint32_t parent, frame;
};

/* Who ran: one Smalltalk Process, or none, on one thread of one VM. */
struct profile_track {
    const char *vm_id, *image, *thread_name, *process_name;
    uint32_t pid, tid;
    uint32_t process_id; /* its identity hash, which tells namesakes apart; 0 if it has none */
    uint32_t priority;   /* 0 where no Smalltalk Process ran */
    uint32_t namesake;   /* counts, from 0, the Processes that are shown under one name at the same time */
};

enum sample_flag {
    SAMPLE_INTERPRETED = 1 << 0, /* the innermost Smalltalk frame was not jitted */
    SAMPLE_INCOMPLETE = 1 << 1,  /* the stack holds an [incomplete: REASON] frame */
    SAMPLE_TRUNCATED = 1 << 2,
    SAMPLE_LOST = 1 << 3, /* the stack is [lost] alone */
};

#define PROFILE_NO_CPU UINT16_MAX

struct profile_sample {
    uint64_t time_ns; /* Unix time; 0 where the source has none. Samples are in no particular order. */
    uint64_t weight;  /* in the mode's unit */
    uint32_t stack, track;
    uint16_t cpu, flags;
};

/* The highest that st-spy records at. */
enum {
    PROFILE_MAX_RATE_HZ = 10000
};

enum profile_mode {
    PROFILE_CPU,      /* weights are samples, each of 1 / rate_hz seconds */
    PROFILE_WALL,     /* microseconds */
    PROFILE_ALLOC,    /* bytes that were allocated */
    PROFILE_RETAINED, /* bytes that are alive */
    PROFILE_MODE_COUNT,
};

static inline bool profile_mode_counts_bytes(enum profile_mode mode)
{
    return mode == PROFILE_ALLOC || mode == PROFILE_RETAINED;
}

struct profile_label {
    const char *key, *value;
};

struct profile_labels {
    ARRAY(struct profile_label) all;
};

/* Something that was measured to happen on a track's thread, such as one collection. An instant ends as it starts. */
struct profile_marker {
    const char *name;
    uint64_t start_ns, end_ns; /* Unix time */
    uint32_t track;
    enum frame_kind kind;
    /* 0 if the times are exact. Otherwise it stands for this many events from about then, and is as long as all of
     * them together. */
    uint32_t pooled;
};

enum counter_unit {
    COUNTER_NUMBER,
    COUNTER_BYTES,
};

struct counter_point {
    uint64_t time_ns, value;
};

/* A level of a track's VM over time, such as the size of its heap. */
struct profile_counter {
    const char *name;
    enum counter_unit unit;
    uint32_t track;
    ARRAY(struct counter_point) points; /* in the order of time */
};

struct profile_index;

struct profile {
    enum profile_mode mode;
    uint32_t rate_hz;
    /* These three come only from files. */
    uint8_t decimals;        /* samples have fractions: with 2, a weight of 150 is 1.5 samples */
    bool is_cpu_time;        /* the microseconds of PROFILE_WALL are CPU time, which came with no rate */
    const char *sample_type; /* pprof's name for what was counted, or NULL */
    uint64_t start_ns, end_ns;
    uint64_t unobserved_ns; /* the part of that time of which history knows nothing */
    const char *host;
    ARRAY(struct profile_label) labels;
    ARRAY(struct profile_frame) frames;
    ARRAY(struct profile_stack) stacks;
    ARRAY(struct profile_track) tracks;
    /* By track, and mostly empty. pprof gives a sample these in place of its track's facts. Copies leave them out. */
    ARRAY(struct profile_labels) track_labels;
    ARRAY(struct profile_sample) samples;
    ARRAY(struct profile_marker) markers;
    ARRAY(struct profile_counter) counters;
    struct profile_index *index;
    uint8_t details; /* enum frame_detail: those that its frames carry */
    bool has_only_innermost_lines;
    ARRAY(struct profile_source) sources;
};

struct profile *profile_new(enum profile_mode mode, uint32_t rate_hz);
/* An empty profile with the mode, rate, times, host, labels and kinds of detail of `model`. */
struct profile *profile_new_like(const struct profile *model);
/* The same with its tracks, under the same ids, and its markers and counters. */
struct profile *profile_new_without_samples(const struct profile *model);
void profile_free(struct profile *profile);

/* The memory that it holds. */
size_t profile_bytes(const struct profile *profile);

/* For rewriting a profile's stacks without a copy of the rest. The result has only the frames and the stacks, two
 * arrays to free, and borrows their texts. The caller must give every sample a new stack. */
struct profile profile_take_stacks(struct profile *profile);

/* A cleaned copy that lives as long as the profile. Equal texts give the same pointer; NULL gives NULL. */
const char *profile_text(struct profile *profile, const char *text);

/* These copy the texts that they are given. */
void profile_add_label(struct profile *profile, const char *key, const char *value);
void profile_add_track_label(struct profile *profile, uint32_t track, const char *key, const char *value);
uint32_t profile_frame_id(struct profile *profile, const struct profile_frame *frame);
uint32_t profile_track_id(struct profile *profile, const struct profile_track *track);
/* The first for a method stays. */
void profile_add_source(struct profile *profile, const struct profile_source *source);

/* NULL if it has none for that method. */
const struct profile_source *profile_find_source(const struct profile *profile, uint64_t method);

/* The stack in which the innermost frame of `parent` calls `frame`. */
uint32_t profile_stack_id(struct profile *profile, uint32_t parent, uint32_t frame);

void profile_add_sample(struct profile *profile, const struct profile_sample *sample);
void profile_add_marker(struct profile *profile, const struct profile_marker *marker);
/* Adds to the counter with the name, unit and track of `series`, whose own points are not read. */
void profile_add_counter_point(struct profile *profile, const struct profile_counter *series,
                               struct counter_point point);

/* Each returns an array to free() that gives the id in `profile` for each id in `source`. The sources come with the
 * frames, and the markers and counters with the tracks. `frames` gives the frames' new ids. */
uint32_t *profile_copy_frames(struct profile *profile, const struct profile *source);
uint32_t *profile_copy_tracks(struct profile *profile, const struct profile *source);
uint32_t *profile_copy_stacks(struct profile *profile, const struct profile *source, const uint32_t *frames);

/* By stack: the weight of its samples and of those in its callees, as an array to free(). */
uint64_t *profile_stack_totals(const struct profile *profile);
