/* Joins a record's Smalltalk, native and kernel frames into one stack.
 *
 * The kernel walks Smalltalk without unwinding C, so some of what it found is conditional. This is where the unwound
 * C stack settles those conditions, and where a stack that fails them is marked. */
#pragma once

#include "cog/image.h"
#include "cog/names.h"
#include "daemon/model/marker_frames.h"
#include "daemon/model/sample.h"
#include "daemon/symbolize/kernel_names.h"
#include "daemon/symbolize/unwind.h"

struct stitch_input {
    const struct ring_record *record;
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
