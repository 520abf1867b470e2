#include "daemon/inspect/running_stack.h"

#include "daemon/inspect/off_cpu.h"
#include "daemon/model/details.h"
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
    ARRAY_FOREACH (each, &stack->frames) {
        free((char *)each->frame.name);
        free((char *)each->frame.receiver_class);
        cog_code_release(each->code);
    }
    ARRAY_FREE(&stack->frames);
    free(stack->process_name);
    *stack = (struct running_stack){0};
}

static struct running_frame copy_frame(const struct sample_frame *sampled, enum frame_detail details)
{
    struct profile_frame frame = sample_frame_with(sampled, details);
    frame.name = xstrdup(frame.name);
    frame.receiver_class = frame.receiver_class ? xstrdup(frame.receiver_class) : NULL;
    frame.library = frame.file = NULL;
    return (struct running_frame){frame, frame.method ? cog_code_hold(sampled->code) : NULL};
}

static void keep(void *context, const struct sample *sample)
{
    const struct catcher *catcher = context;
    struct running_stack *stack = catcher->stack;
    running_stack_free(stack);
    for (uint32_t i = 0; i < sample->frame_count; i++) {
        const struct profile_frame *frame = sample->frames[i].frame;
        ARRAY_PUSH(&stack->frames, copy_frame(&sample->frames[i], catcher->sink.details));
        if (frame->kind == FRAME_SMALLTALK || (frame->kind == FRAME_MISSING && i == 0))
            stack->smalltalk_count = i + 1;
    }
    stack->process_name = sample->track.process_name ? xstrdup(sample->track.process_name) : NULL;
    stack->process_id = sample->track.process_id;
    stack->priority = sample->track.priority;
    stack->is_incomplete = sample->flags & SAMPLE_INCOMPLETE;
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
        keep(catcher, sample);
}

bool running_stack_take(struct running_stack *stack, struct inspection *inspection, enum frame_detail details)
{
    struct catcher catcher = {{.rate_hz = TIMER_RATE_HZ,
                               .viewer = inspection->vm.info.uid,
                               .details = details,
                               .wants = wants,
                               .on_sample = on_timer_sample},
                              inspection,
                              stack};
    running_stack_free(stack);
    for (int attempt = 0; attempt < MAX_ATTEMPTS && !stack->frames.count; attempt++) {
        int status = off_cpu_sample(inspection, inspection->vm.smalltalk_tid, details, keep, &catcher);
        if (status == 0 || status == -ESRCH || !inspection->reader.may_go_on(&inspection->reader, false))
            break;
        engine_add_sink(inspection->engine, &catcher.sink);
        usleep(TIMER_WAIT_US * (attempt + 1));
        engine_remove_sink(inspection->engine, &catcher.sink);
    }
    return stack->frames.count > 0;
}
