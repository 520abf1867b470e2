#include "daemon/record/top_counters.h"

enum {
    /* The readings kept of each VM. A longer window keeps one every few refreshes, and so may reach a little further
     * back. */
    MAX_READINGS = 16
};

struct counted_vm {
    char id[VM_ID_SIZE];
    uint64_t tables;
    ARRAY(struct counter_reading) earlier; /* the oldest first */
    struct counter_reading latest;
    bool has_ended;
};

static struct counted_vm *find_or_add(struct top_counters *counters, const struct vm_info *info)
{
    ARRAY_FOREACH (vm, &counters->vms) {
        if (strcmp(vm->id, info->id) == 0)
            return vm;
    }
    struct counted_vm added = {0};
    memcpy(added.id, info->id, sizeof added.id);
    ARRAY_PUSH(&counters->vms, added);
    return &counters->vms.items[counters->vms.count - 1];
}

static void note(struct counted_vm *vm, const struct counter_reading *reading, uint32_t window)
{
    vm->latest = *reading;
    uint32_t stride = window / MAX_READINGS + 1;
    if ((!window && vm->earlier.count) || vm->tables++ % stride)
        return;
    ARRAY_PUSH(&vm->earlier, *reading);
    if (vm->earlier.count > window / stride + 1)
        ARRAY_REMOVE(&vm->earlier, 0);
}

void top_counters_note(struct top_counters *counters, const struct recording_progress *progress)
{
    ARRAY_FOREACH (vm, &counters->vms)
        vm->has_ended = true;
    ARRAY_FOREACH (info, &progress->vms) {
        if (info->ended_ns || !info->counters.time_ns)
            continue;
        struct counted_vm *vm = find_or_add(counters, info);
        vm->has_ended = false;
        note(vm, &info->counters, counters->window);
    }
    for (size_t i = counters->vms.count; i-- > 0;) {
        if (counters->vms.items[i].has_ended) {
            ARRAY_FREE(&counters->vms.items[i].earlier);
            ARRAY_REMOVE(&counters->vms, i);
        }
    }
}

struct counter_figures top_counters_sum(const struct top_counters *counters)
{
    struct counter_figures sum = {0};
    ARRAY_FOREACH (vm, &counters->vms) {
        struct counter_figures figures = counter_figures_between(&vm->earlier.items[0], &vm->latest);
        counter_figures_add(&sum, &figures);
    }
    return sum;
}

void top_counters_free(struct top_counters *counters)
{
    ARRAY_FOREACH (vm, &counters->vms)
        ARRAY_FREE(&vm->earlier);
    ARRAY_FREE(&counters->vms);
}
