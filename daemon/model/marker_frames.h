/* Markers: the frames of a sample that stand for a state or for something missing, and not for code. */
#pragma once

#include "cog/heap/processes.h"
#include "daemon/model/sample.h"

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

/* The name of the reason's marker: [incomplete: REASON] */
const char *incomplete_frame_name(enum incomplete_reason reason);

/* [truncated] or [incomplete: REASON] for a walk that did not reach the root; NULL for one that did. */
const char *missing_root_name(enum cog_end end);

/* The last frame of a Process's stack: [running], [runnable], [waiting] or [suspended]. */
struct sample_frame process_state_frame(enum cog_process_state state);
/* The only frame of a sample whose stack is lost. */
struct sample_frame lost_frame(void);
/* The last frame of a thread that could run, but has no CPU. */
struct sample_frame waiting_for_cpu_frame(void);
