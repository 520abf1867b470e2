#include "cog/heap/epoch.h"

#include "util/map.h"

enum {
    MANY_LOST_TRIES = 3
};

struct cog_epoch cog_epoch_read(const struct cog_vm *vm)
{
    /* The flags come first: a collection that has ended by then shows in the counters. */
    struct cog_epoch epoch;
    epoch.gc_mode = cog_vm_gc_mode(vm);
    epoch.gc_phase = cog_vm_global(vm, COG_GC_PHASE);
    epoch.full_gcs = cog_vm_global(vm, COG_FULL_GCS);
    epoch.scavenges = cog_vm_global(vm, COG_SCAVENGES);
    epoch.code_compactions = cog_vm_global(vm, COG_CODE_COMPACTIONS);
    epoch.process_switches = cog_vm_global(vm, COG_PROCESS_SWITCHES);
    epoch.page_divorces = cog_vm_global(vm, COG_PAGE_DIVORCES);
    epoch.past_start = cog_vm_global(vm, COG_PAST_START);
    epoch.perm_end = cog_vm_global(vm, COG_PERM_END);
    return epoch;
}

bool cog_epoch_is_collecting(const struct cog_epoch *epoch)
{
    return epoch->gc_mode || epoch->gc_phase;
}

bool cog_is_frozen_in_collection(const struct cog_reader *reader)
{
    struct cog_epoch now = cog_epoch_read(&reader->vm);
    return reader->is_frozen && cog_epoch_is_collecting(&now);
}

bool cog_epoch_met_full_gc(const struct cog_epoch *before, const struct cog_epoch *after)
{
    return before->full_gcs != after->full_gcs || after->gc_mode == GC_MODE_FULL ||
           after->gc_phase == GC_PHASE_COMPACTION;
}

bool cog_epoch_blames_scavenges(const struct cog_epoch *before, const struct cog_epoch *after, u64 lost_tries)
{
    return lost_tries >= MANY_LOST_TRIES &&
           after->scavenges - before->scavenges > 2 * (after->full_gcs - before->full_gcs);
}

bool cog_epoch_await(struct cog_reader *reader, struct cog_epoch *epoch)
{
    for (bool should_pause = false; reader->may_go_on(reader, should_pause); should_pause = true) {
        *epoch = cog_epoch_read(&reader->vm);
        if (!cog_epoch_is_collecting(epoch))
            return true;
        /* Marking moves nothing, and a scavenge leaves forwarders. */
        if (reader->is_frozen)
            return epoch->gc_phase != GC_PHASE_COMPACTION;
    }
    return false;
}

struct cog_eras cog_epoch_eras(const struct cog_epoch *epoch, u64 old_space_start)
{
    u64 old = hash_word(hash_word(0, epoch->full_gcs), epoch->perm_end);
    u64 young = hash_word(hash_word(old, epoch->scavenges), epoch->past_start);
    return (struct cog_eras){old | 1, young | 1, old_space_start};
}

u64 cog_era_of(const struct cog_eras *eras, u64 oop)
{
    return oop >= eras->old_space_start ? eras->old : eras->young;
}

u64 cog_place_of(const struct cog_eras *eras, u64 oop)
{
    return hash_word(cog_era_of(eras, oop), oop) | 1;
}

bool cog_epoch_keeps_old_objects(const struct cog_epoch *before, const struct cog_epoch *after)
{
    return before->full_gcs == after->full_gcs && before->perm_end == after->perm_end &&
           after->gc_phase != GC_PHASE_COMPACTION &&
           (!gc_mode_may_be_full(after->gc_mode) || before->gc_mode == after->gc_mode);
}

bool cog_epoch_keeps_objects(const struct cog_epoch *before, const struct cog_epoch *after)
{
    return cog_epoch_keeps_old_objects(before, after) && before->scavenges == after->scavenges &&
           before->past_start == after->past_start && before->gc_mode == after->gc_mode &&
           before->gc_phase == after->gc_phase;
}

bool cog_epoch_keeps_code(const struct cog_epoch *before, const struct cog_epoch *after)
{
    return cog_epoch_keeps_objects(before, after) && before->code_compactions == after->code_compactions;
}

bool cog_epoch_keeps_waiting_stacks(const struct cog_epoch *before, const struct cog_epoch *after)
{
    return cog_epoch_keeps_code(before, after) && before->process_switches == after->process_switches &&
           before->page_divorces == after->page_divorces;
}
