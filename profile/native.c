#include "profile/native.h"

#include "profile/detail.h"
#include "util/frame_names.h"

const struct profile_frame *activity_frame_named(const char *name)
{
    static const struct profile_frame activities[] = {
        {.name = NAME_OF_SCAVENGE, .kind = FRAME_GC},
        {.name = NAME_OF_FULL_GC, .kind = FRAME_GC},
        {.name = NAME_OF_JIT_COMPILE, .kind = FRAME_VM},
        {.name = NAME_OF_CODE_COMPACTION, .kind = FRAME_VM},
        {.name = NAME_OF_IDLE, .kind = FRAME_VM},
        {.name = NAME_OF_THREADED_CALL, .kind = FRAME_VM},
        {.name = NAME_OF_WAITING_FOR_CPU, .kind = FRAME_VM},
        {.name = NAME_OF_RUNNING, .kind = FRAME_VM},
        {.name = NAME_OF_RUNNABLE, .kind = FRAME_VM},
        {.name = NAME_OF_WAITING, .kind = FRAME_VM},
        {.name = NAME_OF_SUSPENDED, .kind = FRAME_VM},
        {.name = NAME_OF_NATIVE, .kind = FRAME_VM},
    };
    for (size_t i = 0; name[0] == '[' && i < COUNT_OF(activities); i++) {
        if (strcmp(name, activities[i].name) == 0)
            return &activities[i];
    }
    return NULL;
}

bool frame_is_native(const struct profile_frame *frame)
{
    if (frame->kind == FRAME_VM || frame->kind == FRAME_GC)
        return !activity_frame_named(frame->name) && !frame_is_new_object(frame);
    return frame->kind == FRAME_LIBRARY || frame->kind == FRAME_KERNEL;
}
