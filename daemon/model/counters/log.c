#include "daemon/model/counters/log.h"

#include "daemon/model/counters/collections.h"
#include "daemon/model/counters/series.h"

struct logged_vm {
    struct counter_series series;
    struct collection_watch collections;
};

void counter_log_add(struct counter_log *log, const struct vm_info *vm, const struct cog_last_collection *last)
{
    if (!log->profile)
        log->profile = profile_new(PROFILE_CPU, 0);
    uint32_t track = counter_series_track(log->profile, vm->id, vm->image, vm->pid);
    struct logged_vm *logged = map_get_pointer(&log->vms, track);
    if (!logged) {
        logged = xcalloc(1, sizeof *logged);
        logged->series = (struct counter_series){.profile = log->profile, .track = track};
        map_put_pointer(&log->vms, track, logged);
    }
    counter_series_add(&logged->series, &vm->counters);
    collection_watch_add(&logged->collections, &vm->counters, last, log->profile, track);
    log->bytes = profile_bytes(log->profile) + map_bytes(&log->vms) + log->vms.count * sizeof(struct logged_vm);
}

void counter_log_move(struct counter_log *log, struct profile *profile)
{
    if (log->profile)
        free(profile_copy_tracks(profile, log->profile));
    counter_log_clear(log);
}

void counter_log_clear(struct counter_log *log)
{
    MAP_FOREACH (vm, &log->vms)
        free(vm->pointer);
    map_free(&log->vms);
    profile_free(log->profile);
    *log = (struct counter_log){0};
}
