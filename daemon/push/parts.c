#include "daemon/push/parts.h"

#include "profile/formats/writers.h"
#include "profile/summary.h"
#include "util/frame_names.h"

uint32_t parts_copy_track(struct profile *to, const struct profile_track *track, const struct group_keys *by)
{
    return profile_track_id(to, &(struct profile_track){
                                    .vm_id = group_keys_have(by, GROUP_VM) ? track->vm_id : NULL,
                                    .thread_name = group_keys_have(by, GROUP_THREAD) ? track->thread_name : NULL,
                                    .process_name = group_keys_have(by, GROUP_PROCESS) ? track->process_name : NULL,
                                });
}

void parts_copy_stack(struct stack_copier *copier, struct profile_sample *sample)
{
    static const struct profile_frame truncated = {.name = NAME_OF_TRUNCATED, .kind = FRAME_MISSING};
    uint32_t frames[PART_MAX_DEPTH], depth = 0, stack = sample->stack, copy = PROFILE_EMPTY_STACK;
    for (; stack != PROFILE_EMPTY_STACK && depth < PART_MAX_DEPTH; stack = copier->from->stacks.items[stack].parent)
        frames[depth++] = copier->from->stacks.items[stack].frame;
    if (stack != PROFILE_EMPTY_STACK) {
        copy = profile_stack_id(copier->to, copy, profile_frame_id(copier->to, &truncated));
        sample->flags |= SAMPLE_TRUNCATED;
        depth--;
    }
    while (depth) {
        uint32_t frame = frames[--depth];
        if (!copier->frames[frame])
            copier->frames[frame] = profile_frame_id(copier->to, &copier->from->frames.items[frame]) + 1;
        copy = profile_stack_id(copier->to, copy, copier->frames[frame] - 1);
    }
    sample->stack = copy;
}

void parts_init(struct parts *parts, const struct profile *timed, uint64_t from_ns, uint64_t to_ns,
                const struct group_keys *by)
{
    struct profile *profile = profile_new(timed->mode, timed->rate_hz);
    profile->start_ns = from_ns;
    profile->end_ns = to_ns;
    AUTO_FREE uint32_t *frames = xcalloc(timed->frames.count + 1, sizeof *frames);
    struct stack_copier copier = {profile, timed, frames};
    ARRAY_FOREACH (sample, &timed->samples) {
        if (sample->time_ns < from_ns || sample->time_ns >= to_ns)
            continue;
        struct profile_sample copy = *sample;
        parts_copy_stack(&copier, &copy);
        copy.track = parts_copy_track(profile, group_track_of(timed, sample), by);
        profile_add_sample(profile, &copy);
    }
    parts->profile = profile;
    parts->stacks = profile_sum_samples(profile, false, &parts->stack_count);
}

void parts_free(struct parts *parts)
{
    profile_free(parts->profile);
    free(parts->stacks);
}

static ssize_t append(void *buffer, const char *bytes, size_t size)
{
    buffer_append(buffer, bytes, size);
    return (ssize_t)size;
}

/* The pprof writer leaves out the frames that no sample uses, so a shallow copy of the profile with fewer samples will
 * do. */
static void write_view(const struct parts *parts, size_t first, uint64_t time_ns, struct part *part)
{
    struct profile view = *parts->profile;
    view.samples.items = parts->stacks + first;
    view.samples.count = part->stack_count;
    view.end_ns = time_ns + (view.end_ns - view.start_ns);
    view.start_ns = time_ns;
    part->samples = profile_summarize(&view).total;
    part->pprof.size = 0;
    FILE *out = fopencookie(&part->pprof, "w", (cookie_io_functions_t){.write = append});
    if (!out)
        abort();
    pprof_write_uncompressed(&view, &(struct format_options){0}, out);
    fclose(out);
}

void parts_cut(const struct parts *parts, size_t first, size_t max_stacks, uint64_t time_ns, struct part *part)
{
    size_t left = parts->stack_count - first;
    *part = (struct part){.stack_count = left < max_stacks ? left : max_stacks};
    write_view(parts, first, time_ns, part);
    while (part->pprof.size > PART_MAX_BYTES && part->stack_count > 1) {
        /* Aim a tenth lower, since names do not shrink in step with the stacks. */
        part->stack_count = part->stack_count * (PART_MAX_BYTES / 10 * 9) / part->pprof.size ?: 1;
        write_view(parts, first, time_ns, part);
    }
}
