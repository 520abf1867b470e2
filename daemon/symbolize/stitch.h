/* Joins a record's Smalltalk, native and kernel frames into one stack.
 *
 * The kernel walks Smalltalk without unwinding C, so some of what it found is conditional. This is where the unwound
 * C stack settles those conditions, and where a stack that fails them is marked. */
#pragma once

#include "cog/image.h"
#include "cog/names.h"
#include "daemon/engine/sample.h"
#include "daemon/symbolize/kernel_names.h"
#include "daemon/symbolize/unwind.h"

/* The walker's own reasons (enum cog_end) come first. */
enum incomplete_reason {
    INCOMPLETE_NONE,
    INCOMPLETE_NATIVE = COG_END_COUNT,
    INCOMPLETE_UNNAMED_METHOD,
    INCOMPLETE_UNNAMED_KERNEL_CODE,
    INCOMPLETE_CODE_COMPACTION,
    INCOMPLETE_SIGNAL,
    INCOMPLETE_REASON_COUNT,
};

const char *incomplete_reason_name(enum incomplete_reason reason);

/* As a frame: [incomplete: REASON] */
const char *incomplete_frame_name(enum incomplete_reason reason);

struct stitch_input {
    const struct record *record;
    const struct cog_frames *smalltalk; /* the record's, or its anchor's */
    const struct native_stack *native;  /* NULL if the record has none */
    const struct cog_image *image;
    struct kernel_names *kernel_names;
};

enum {
    MAX_STITCHED_FRAMES = COG_MAX_DEPTH + MAX_NATIVE_DEPTH + MAX_KERNEL_FRAMES + 8
};

struct stitched {
    u32 count;
    u16 flags;                     /* enum sample_flag */
    enum incomplete_reason reason; /* the outermost */
    bool knows_process;
    struct sample_frame frames[MAX_STITCHED_FRAMES];
    struct profile_frame details[MAX_STITCHED_FRAMES];
};

void stitch(struct stitched *stack, const struct stitch_input *input);

/* The serial of a frame whose name is that literal. */
u64 stitch_constant_serial(const char *literal);
/* That of a frame which was read from the heap, and numbered by its reader. */
u64 stitch_reading_serial(u64 number);

/* The stack that stands for samples that never arrived. */
void stitch_lost(struct stitched *stack);
