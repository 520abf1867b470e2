#include "daemon/store/recorder.h"

#include "daemon/engine/engine.h"
#include "daemon/store/encoder.h"
#include "util/clock.h"
#include "util/map.h"

#include <pthread.h>

/* A segment ends when its names pass the VM's share of memory, so endless new names cost disk but no memory. */
enum {
    OWN_MEMORY = 512 << 10,
    SHARED_MEMORY = 3 << 20,
    MAX_SEGMENT_BYTES = 4 << 20, /* before compression: a query holds one segment at a time */
    MAX_DISORDER_S = 10,
};

struct recorded_vm {
    struct vm_info info;
    bool is_changed, has_row;
    struct encoder *encoder; /* of the open segment, if there is one */
    uint64_t segment_start_ns, segment_entries, segment_bytes;
    struct queued_blocks queue;
    size_t queued_bytes; /* with the encoder's block */
    struct segment_tail tail;
    struct queued_readings readings;
    struct counter_tail counter_tail;
};

struct vm_slot {
    uint64_t id_hash;
    struct recorded_vm *vm;
};

struct recorder {
    pthread_mutex_t lock;
    struct segment_limits limits;
    ARRAY(struct vm_slot) slots;
    size_t queued_bytes, ended_vms;
    struct map dropped_by_uid; /* a struct block_span each */
};

struct recorder *recorder_new(const struct segment_limits *limits)
{
    struct recorder *recorder = xcalloc(1, sizeof *recorder);
    pthread_mutex_init(&recorder->lock, NULL);
    recorder->limits = *limits;
    return recorder;
}

static void count_dropped(struct recorder *recorder, uint32_t uid, const struct block_span *span)
{
    struct block_span *dropped = map_get_pointer(&recorder->dropped_by_uid, uid);
    if (dropped)
        block_span_extend(dropped, span);
    else
        map_put_pointer(&recorder->dropped_by_uid, uid, xmemdup(span, sizeof *span));
}

/* Returns whether any block was lost. */
static bool free_blocks(struct recorder *recorder, struct queued_blocks *blocks, bool is_committed)
{
    bool has_lost = false;
    ARRAY_FOREACH (queued, &blocks->all) {
        if (!is_committed || !queued->is_stored) {
            count_dropped(recorder, queued->uid, &queued->block.span);
            has_lost = true;
        }
        block_free(&queued->block);
    }
    ARRAY_FREE(&blocks->all);
    return has_lost;
}

static void cut_block(struct recorded_vm *vm)
{
    if (vm->encoder && encoder_block(vm->encoder)->entry_count)
        ARRAY_PUSH(&vm->queue.all, (struct queued_block){.block = encoder_cut(vm->encoder), .uid = vm->info.uid});
}

static void end_segment(struct recorded_vm *vm)
{
    cut_block(vm);
    vm->is_changed |= vm->encoder != NULL; /* a good moment to bring its counts up to date */
    encoder_free(vm->encoder);
    vm->encoder = NULL;
}

/* The queue is of no use once the start of its segment is lost. */
static void discard_queue(struct recorder *recorder, struct recorded_vm *vm)
{
    end_segment(vm);
    free_blocks(recorder, &vm->queue, false);
    recorder->queued_bytes -= vm->queued_bytes;
    vm->queued_bytes = 0;
    vm->tail.row = 0;
}

static void free_vm(struct recorder *recorder, struct recorded_vm *vm)
{
    discard_queue(recorder, vm);
    buffer_free(&vm->tail.recent_names);
    ARRAY_FREE(&vm->tail.minutes.slots);
    ARRAY_FREE(&vm->readings.all);
    buffer_free(&vm->counter_tail.minutes);
    free(vm);
}

void recorder_free(struct recorder *recorder)
{
    if (!recorder)
        return;
    ARRAY_FOREACH (slot, &recorder->slots)
        free_vm(recorder, slot->vm);
    ARRAY_FREE(&recorder->slots);
    MAP_FOREACH (entry, &recorder->dropped_by_uid)
        free(entry->pointer);
    map_free(&recorder->dropped_by_uid);
    pthread_mutex_destroy(&recorder->lock);
    free(recorder);
}

static struct recorded_vm *find_or_add_vm(struct recorder *recorder, const struct vm_info *info)
{
    uint64_t id_hash = hash_text(0, info->id);
    ARRAY_FOREACH (slot, &recorder->slots) {
        if (slot->id_hash == id_hash && strcmp(slot->vm->info.id, info->id) == 0)
            return slot->vm;
    }
    if (recorder->slots.count >= RECORDER_MAX_VMS)
        return NULL;
    struct recorded_vm *vm = xcalloc(1, sizeof *vm);
    vm->info = *info;
    vm->is_changed = true;
    ARRAY_PUSH(&recorder->slots, (struct vm_slot){id_hash, vm});
    return vm;
}

static void update_vm(struct recorded_vm *vm, const struct vm_info *info)
{
    /* A segment has one owner. */
    if (info->ended_ns || info->uid != vm->info.uid)
        end_segment(vm);
    vm->info = *info;
    vm->is_changed = true;
}

static bool is_filling(const struct recorder *recorder)
{
    return recorder->queued_bytes > RECORDER_QUEUE_LIMIT / 2 || recorder->ended_vms > RECORDER_MAX_VMS / 8;
}

bool recorder_note_vm(struct recorder *recorder, const struct vm_info *info)
{
    pthread_mutex_lock(&recorder->lock);
    struct recorded_vm *vm = find_or_add_vm(recorder, info);
    if (vm)
        update_vm(vm, info);
    recorder->ended_vms += info->ended_ns != 0;
    bool is_urgent = is_filling(recorder);
    pthread_mutex_unlock(&recorder->lock);
    return is_urgent;
}

static bool segment_takes(const struct recorder *recorder, const struct recorded_vm *vm, uint64_t time_ns)
{
    const struct segment_limits *limits = &recorder->limits;
    /* A stored segment's start never changes, and the clock may be set back. */
    uint64_t leeway_ns = encoder_block(vm->encoder)->sequence == 0 ? MAX_DISORDER_S * NS_PER_S : 0;
    return time_ns + leeway_ns >= vm->segment_start_ns && time_ns < vm->segment_start_ns + limits->span_ns &&
           vm->segment_entries < limits->entries && vm->segment_bytes < MAX_SEGMENT_BYTES &&
           encoder_memory(vm->encoder) < OWN_MEMORY + SHARED_MEMORY / recorder->slots.count;
}

static void queue_sample(struct recorder *recorder, struct recorded_vm *vm, const struct sample *sample)
{
    if (sample->vm->uid != vm->info.uid)
        update_vm(vm, sample->vm);
    vm->info.counts = sample->vm->counts;
    if (vm->encoder && !segment_takes(recorder, vm, sample->time_ns))
        end_segment(vm);
    size_t added = 0;
    if (!vm->encoder) {
        vm->encoder = encoder_new(recorder->limits.time_unit_ns);
        vm->segment_start_ns = sample->time_ns;
        vm->segment_entries = vm->segment_bytes = 0;
        added = sizeof(struct queued_block);
    }
    size_t size_before = block_size(encoder_block(vm->encoder));
    encoder_add(vm->encoder, sample);
    added += block_size(encoder_block(vm->encoder)) - size_before;
    vm->segment_entries++;
    vm->segment_bytes += added;
    vm->queued_bytes += added;
    recorder->queued_bytes += added;
}

bool recorder_add_sample(struct recorder *recorder, const struct sample *sample)
{
    pthread_mutex_lock(&recorder->lock);
    struct recorded_vm *vm = find_or_add_vm(recorder, sample->vm);
    if (vm && (recorder->queued_bytes < RECORDER_QUEUE_LIMIT || vm->queued_bytes < RECORDER_VM_RESERVE))
        queue_sample(recorder, vm, sample);
    else
        count_dropped(recorder, sample->vm->uid,
                      &(struct block_span){sample->time_ns, sample->time_ns + 1, sample->weight});
    bool is_urgent = is_filling(recorder);
    pthread_mutex_unlock(&recorder->lock);
    return is_urgent;
}

void recorder_add_counters(struct recorder *recorder, const struct vm_info *info)
{
    pthread_mutex_lock(&recorder->lock);
    struct recorded_vm *vm = find_or_add_vm(recorder, info);
    if (vm) {
        if (info->uid != vm->info.uid)
            update_vm(vm, info);
        vm->readings.all.count -= vm->readings.all.count == RECORDER_MAX_READINGS;
        ARRAY_PUSH(&vm->readings.all, (struct queued_reading){info->counters, info->uid});
    }
    pthread_mutex_unlock(&recorder->lock);
}

struct recorder_status recorder_status(struct recorder *recorder, uint32_t uid)
{
    pthread_mutex_lock(&recorder->lock);
    struct recorder_status status = {0};
    MAP_FOREACH (entry, &recorder->dropped_by_uid) {
        if (uid == ENGINE_ALL_USERS || uid == entry->key)
            block_span_extend(&status.dropped, entry->pointer);
    }
    ARRAY_FOREACH (slot, &recorder->slots) {
        const struct recorded_vm *vm = slot->vm;
        ARRAY_FOREACH (queued, &vm->queue.all) {
            if (uid == ENGINE_ALL_USERS || uid == queued->uid)
                block_span_extend(&status.queued, &queued->block.span);
        }
        if ((uid == ENGINE_ALL_USERS || uid == vm->info.uid) && vm->encoder && encoder_block(vm->encoder)->entry_count)
            block_span_extend(&status.queued, &encoder_block(vm->encoder)->span);
    }
    pthread_mutex_unlock(&recorder->lock);
    return status;
}

void recorder_take(struct recorder *recorder, struct batch *batch)
{
    *batch = (struct batch){0};
    pthread_mutex_lock(&recorder->lock);
    ARRAY_FOREACH (slot, &recorder->slots) {
        struct recorded_vm *vm = slot->vm;
        cut_block(vm);
        if (!vm->is_changed && !vm->queue.all.count && !vm->readings.all.count)
            continue;
        ARRAY_PUSH(&batch->vms, (struct batch_item){vm->info, vm->is_changed, vm->queue, &vm->tail, vm, vm->readings,
                                                    &vm->counter_tail});
        vm->readings = (struct queued_readings){0};
        vm->is_changed = false;
        vm->queue = (struct queued_blocks){0};
        vm->queued_bytes = 0;
    }
    recorder->queued_bytes = recorder->ended_vms = 0;
    pthread_mutex_unlock(&recorder->lock);
}

/* After a failed write, an ended VM waits for the next only if the database still shows it as running. */
static void forget_ended_vms(struct recorder *recorder, bool is_committed)
{
    size_t kept = 0;
    ARRAY_FOREACH (slot, &recorder->slots) {
        struct recorded_vm *vm = slot->vm;
        bool has_work = is_committed ? vm->is_changed || vm->queued_bytes || vm->readings.all.count : vm->has_row;
        if (vm->info.ended_ns && !has_work)
            free_vm(recorder, vm);
        else
            recorder->slots.items[kept++] = *slot;
    }
    recorder->slots.count = kept;
}

void recorder_finish(struct recorder *recorder, struct batch *batch, bool is_committed)
{
    pthread_mutex_lock(&recorder->lock);
    ARRAY_FOREACH (item, &batch->vms) {
        if (free_blocks(recorder, &item->blocks, is_committed))
            discard_queue(recorder, item->vm);
        ARRAY_FREE(&item->readings.all);
        if (!is_committed)
            item->counter_tail->row = 0;
        item->vm->is_changed |= !is_committed;
        item->vm->has_row |= is_committed;
    }
    forget_ended_vms(recorder, is_committed);
    pthread_mutex_unlock(&recorder->lock);
    ARRAY_FREE(&batch->vms);
}

bool recorder_end_segment(struct recorder *recorder, int64_t row)
{
    bool has_found = false;
    pthread_mutex_lock(&recorder->lock);
    ARRAY_FOREACH (slot, &recorder->slots) {
        if (!row || slot->vm->tail.row == row) {
            end_segment(slot->vm);
            has_found = true;
        }
    }
    pthread_mutex_unlock(&recorder->lock);
    return has_found;
}

void recorder_restart(struct recorder *recorder)
{
    pthread_mutex_lock(&recorder->lock);
    ARRAY_FOREACH (slot, &recorder->slots) {
        /* A segment that has not reached the old database is whole. */
        if (slot->vm->tail.row)
            discard_queue(recorder, slot->vm);
        slot->vm->counter_tail.row = 0;
        slot->vm->is_changed = true;
        slot->vm->has_row = false;
    }
    pthread_mutex_unlock(&recorder->lock);
}
