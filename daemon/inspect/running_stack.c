#include "daemon/inspect/running_stack.h"

#include "daemon/inspect/off_cpu.h"
#include "util/clock.h"

#include <errno.h>

enum {
    TIMER_RATE_HZ = 4000,
    TIMER_WAIT_US = 300,
    MAX_ATTEMPTS = 20,
};

struct catcher {
    struct sink sink; /* first, so that its callbacks find the rest */
    const struct inspection *inspection;
    struct running_stack *stack;
};

void running_stack_free(struct running_stack *stack)
{
    ARRAY_FOREACH (frame, &stack->frames)
        free(*frame);
    ARRAY_FREE(&stack->frames);
    free(stack->process_name);
    *stack = (struct running_stack){0};
}

static void keep(struct running_stack *stack, const struct sample *sample)
{
    running_stack_free(stack);
    for (uint32_t i = 0; i < sample->frame_count; i++) {
        const struct profile_frame *frame = sample->frames[i].frame;
        ARRAY_PUSH(&stack->frames, xstrdup(frame->name));
        if (frame->kind == FRAME_SMALLTALK || (frame->kind == FRAME_MISSING && i == 0))
            stack->smalltalk_count = i + 1;
    }
    stack->process_name = sample->track.process_name ? xstrdup(sample->track.process_name) : NULL;
    stack->process_id = sample->track.process_id;
    stack->priority = sample->track.priority;
    stack->is_incomplete = sample->flags & SAMPLE_INCOMPLETE;
}

static void on_off_cpu_sample(void *stack, const struct sample *sample)
{
    keep(stack, sample);
}

static bool wants(struct sink *sink, const struct vm_info *vm)
{
    return strcmp(vm->id, ((struct catcher *)sink)->inspection->vm.info.id) == 0;
}

static void on_timer_sample(struct sink *sink, const struct sample *sample)
{
    struct catcher *catcher = (struct catcher *)sink;
    bool has_whole = catcher->stack->frames.count && !catcher->stack->is_incomplete;
    if (sample->track.tid == catcher->inspection->vm.smalltalk_tid && !(sample->flags & SAMPLE_LOST) && !has_whole)
        keep(catcher->stack, sample);
}

bool running_stack_take(struct running_stack *stack, struct inspection *inspection)
{
    struct catcher catcher = {
        {.rate_hz = TIMER_RATE_HZ, .viewer = inspection->vm.info.uid, .wants = wants, .on_sample = on_timer_sample},
        inspection,
        stack};
    running_stack_free(stack);
    for (int attempt = 0; attempt < MAX_ATTEMPTS && !stack->frames.count; attempt++) {
        int status = off_cpu_sample(inspection, inspection->vm.smalltalk_tid, on_off_cpu_sample, stack);
        if (status == 0 || status == -ESRCH || !inspection->reader.may_go_on(&inspection->reader, false))
            break;
        engine_add_sink(inspection->engine, &catcher.sink);
        usleep(TIMER_WAIT_US * (attempt + 1));
        engine_remove_sink(inspection->engine, &catcher.sink);
    }
    return stack->frames.count > 0;
}
