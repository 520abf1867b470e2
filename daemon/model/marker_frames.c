#include "daemon/model/marker_frames.h"

#include "util/frame_names.h"

#define INCOMPLETE(reason)                                                                                             \
    {                                                                                                                  \
        reason, NAME_OF_INCOMPLETE(reason)                                                                             \
    }
static const struct {
    const char *reason, *frame;
} incomplete_names[INCOMPLETE_REASON_COUNT] = {
    [COG_END_UNREADABLE] = INCOMPLETE("unreadable memory"),
    [COG_END_UNSETTLED] = INCOMPLETE("between frames"),
    [COG_END_BAD_FRAME] = INCOMPLETE("inconsistent frame"),
    [COG_END_BAD_CONTEXT] = INCOMPLETE("inconsistent context"),
    [COG_END_RETURNED] = INCOMPLETE("sender has returned"),
    [COG_END_HEAP_COMPACTION] = INCOMPLETE("heap compaction"),
    [COG_END_ZONES_OUT_OF_ORDER] = INCOMPLETE("zones out of order"),
    [INCOMPLETE_NATIVE] = INCOMPLETE("native frames"),
    [INCOMPLETE_UNNAMED_METHOD] = INCOMPLETE("unnamed method"),
    [INCOMPLETE_UNNAMED_KERNEL_CODE] = INCOMPLETE("unnamed kernel code"),
    [INCOMPLETE_CODE_COMPACTION] = INCOMPLETE("code compaction"),
    [INCOMPLETE_SIGNAL] = INCOMPLETE("signal handler"),
};

const char *incomplete_reason_name(enum incomplete_reason reason)
{
    return incomplete_names[reason].reason;
}

const char *incomplete_frame_name(enum incomplete_reason reason)
{
    return incomplete_names[reason].frame;
}

const char *missing_root_name(enum cog_end end)
{
    if (end == COG_END_TRUNCATED)
        return NAME_OF_TRUNCATED;
    return end >= COG_END_FIRST_INCOMPLETE ? incomplete_frame_name((enum incomplete_reason)end) : NULL;
}

static struct sample_frame constant_frame(const struct profile_frame *frame)
{
    return (struct sample_frame){.serial = frame_serial(SERIAL_CONSTANT, (uintptr_t)frame->name), .frame = frame};
}

struct sample_frame process_state_frame(enum cog_process_state state)
{
    static const struct profile_frame frames[COG_STATE_COUNT] = {
        [COG_RUNNING] = {.name = NAME_OF_RUNNING, .kind = FRAME_VM},
        [COG_RUNNABLE] = {.name = NAME_OF_RUNNABLE, .kind = FRAME_VM},
        [COG_WAITING] = {.name = NAME_OF_WAITING, .kind = FRAME_VM},
        [COG_SUSPENDED] = {.name = NAME_OF_SUSPENDED, .kind = FRAME_VM},
    };
    return constant_frame(&frames[state]);
}

struct sample_frame lost_frame(void)
{
    static const struct profile_frame frame = {.name = NAME_OF_LOST, .kind = FRAME_MISSING};
    return constant_frame(&frame);
}

struct sample_frame waiting_for_cpu_frame(void)
{
    static const struct profile_frame frame = {.name = NAME_OF_WAITING_FOR_CPU, .kind = FRAME_VM};
    return constant_frame(&frame);
}
