/* Joins a record's Smalltalk, native and kernel frames into one stack.
 *
 * The walker reads the Smalltalk stack without unwinding C, so it has to make assumptions. Here they are checked
 * against the unwound C stack, and a stack that contradicts them is marked incomplete. */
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
    MAX_STITCHED_FRAMES = COG_MAX_DEPTH + MAX_NATIVE_DEPTH + MAX_KERNEL_FRAMES + 9
};

struct stitched {
    u32 count;
    u16 flags;                     /* enum sample_flag */
    enum incomplete_reason reason; /* of the outermost [incomplete] marker */
    bool knows_process;
    struct sample_frame frames[MAX_STITCHED_FRAMES];
    struct profile_frame details[MAX_STITCHED_FRAMES];
};

void stitch(struct stitched *stack, const struct stitch_input *input);

/* Ends the stack with the frame of DETAIL_CLASS. Equal numbers must mean equal names. */
void stitch_new_object(struct stitched *stack, const char *name, u64 number);
