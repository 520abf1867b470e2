#include "daemon/record/progress.h"

#include "daemon/host/stated_limits.h"
#include "util/clock.h"

struct vm_info *progress_find_vm(struct recording_progress *progress, const char *id)
{
    ARRAY_FOREACH (vm, &progress->vms) {
        if (strcmp(vm->id, id) == 0)
            return vm;
    }
    return NULL;
}

void progress_add_vm(struct recording_progress *progress, const struct vm_info *added)
{
    for (size_t i = 0; progress->vms.count >= LIMIT_VMS && i < progress->vms.count; i++) {
        if (progress->vms.items[i].ended_ns) {
            progress->vms.items[i] = *added;
            return;
        }
    }
    ARRAY_PUSH(&progress->vms, *added);
}

/* Samples that were lost over a time, as while the daemon was frozen, come as one at its end. */
static void cut_loss(const struct recording_progress *progress, uint64_t end_ns, struct sample *lost)
{
    uint64_t since_ns = later_of(lost->lost_since_ns, progress->started_ns);
    if (!lost->lost_since_ns || since_ns >= end_ns || lost->time_ns < end_ns)
        return;
    lost->weight = (uint64_t)((double)lost->weight * (double)(end_ns - since_ns) / (double)(lost->time_ns - since_ns));
    lost->time_ns = since_ns;
}

bool progress_cut_to_time(const struct recording_progress *progress, struct sample *sample)
{
    uint64_t duration_ns = progress->options.duration_ns;
    uint64_t end_ns = duration_ns ? progress->started_ns + duration_ns : UINT64_MAX;
    cut_loss(progress, end_ns, sample);
    if (!progress->started_ns || sample->time_ns >= end_ns || !sample->weight)
        return false;
    if (progress->options.mode != PROFILE_WALL)
        return (!duration_ns && progress->options.mode != PROFILE_RETAINED) || sample->time_ns >= progress->started_ns;
    uint64_t until_ns = sample->time_ns + sample->weight * NS_PER_US;
    until_ns = until_ns < end_ns ? until_ns : end_ns;
    sample->time_ns = later_of(sample->time_ns, progress->started_ns);
    sample->weight = until_ns > sample->time_ns ? (until_ns - sample->time_ns) / NS_PER_US : 0;
    return sample->weight > 0;
}
