#include "daemon/store/intake_internal.h"

#include "util/clock.h"

/* A segment ends when its names pass the VM's share of memory, so endless new names cost disk but no memory. */
enum {
    OWN_MEMORY = 512 << 10,
    SHARED_MEMORY = 3 << 20,
    MAX_SEGMENT_BYTES = 4 << 20, /* before compression: a query holds one segment at a time */
    MAX_DISORDER_S = 10,
};

struct intake *intake_new(const struct segment_limits *limits, struct watch *watch)
{
    struct intake *intake = xcalloc(1, sizeof *intake);
    pthread_mutex_init(&intake->lock, NULL);
    intake->limits = *limits;
    intake->watch = watch;
    intake->methods = method_queue_new(&intake->lock);
    return intake;
}

struct method_queue *intake_methods(struct intake *intake)
{
    return intake->methods;
}

void intake_limit_size(struct intake *intake, uint64_t entries, uint64_t bytes)
{
    pthread_mutex_lock(&intake->lock);
    intake->limits.entries = entries;
    intake->limits.bytes = bytes;
    pthread_mutex_unlock(&intake->lock);
}

/* `vm` is NULL for one that has found no place. */
static void count_dropped(struct intake *intake, struct intake_vm *vm, uint32_t uid, const struct block_span *span)
{
    uint64_t *whole_from_ns = vm ? &vm->whole_from_ns : &intake->whole_from_ns;
    *whole_from_ns = later_of(*whole_from_ns, span->end_ns);
    if (vm)
        vm->is_changed = true;
    struct block_span *dropped = map_get_pointer(&intake->dropped_by_uid, uid);
    if (dropped)
        block_span_extend(dropped, span);
    else
        map_put_pointer(&intake->dropped_by_uid, uid, xmemdup(span, sizeof *span));
    watch_add_gap(intake->watch, (struct watch_gap){{span->start_ns, span->end_ns}, GAP_UNSTORED, uid});
}

bool intake_free_blocks(struct intake *intake, struct intake_vm *vm, struct queued_blocks *blocks, bool is_committed)
{
    bool has_lost = false;
    ARRAY_FOREACH (queued, &blocks->all) {
        bool is_kept = is_committed && queued->is_stored;
        if (queued->block.sequence == 0)
            methods_set_row(intake->methods, queued->segment_serial, is_kept ? queued->row : 0);
        if (!is_kept) {
            count_dropped(intake, vm, queued->uid, &queued->block.span);
            has_lost = true;
        }
        block_free(&queued->block);
    }
    ARRAY_FREE(&blocks->all);
    return has_lost;
}

void intake_cut_block(struct intake_vm *vm)
{
    if (vm->encoder && encoder_block(vm->encoder)->entry_count)
        ARRAY_PUSH(&vm->queue.all, (struct queued_block){.block = encoder_cut(vm->encoder),
                                                         .uid = vm->info.uid,
                                                         .segment_serial = vm->segment_serial});
}

static void end_segment(struct intake *intake, struct intake_vm *vm)
{
    intake_cut_block(vm);
    if (vm->encoder)
        methods_end(intake->methods, vm->methods);
    vm->is_changed |= vm->encoder != NULL; /* a good moment to bring its counts up to date */
    encoder_free(vm->encoder);
    vm->encoder = NULL;
}

void intake_discard_queue(struct intake *intake, struct intake_vm *vm)
{
    end_segment(intake, vm);
    intake_free_blocks(intake, vm, &vm->queue, false);
    intake->queued_bytes -= vm->queued_bytes;
    vm->queued_bytes = 0;
    vm->tail.row = 0;
}

void intake_free_tail(struct segment_tail *tail)
{
    buffer_free(&tail->recent_names);
    ARRAY_FREE(&tail->minutes.slots);
}

void intake_free_vm(struct intake *intake, struct intake_vm *vm)
{
    intake_discard_queue(intake, vm);
    intake_free_tail(&vm->tail);
    ARRAY_FREE(&vm->readings.all);
    buffer_free(&vm->counter_tail.minutes);
    free(vm);
}

void intake_free(struct intake *intake)
{
    if (!intake)
        return;
    ARRAY_FOREACH (indexed, &intake->vms)
        intake_free_vm(intake, indexed->vm);
    ARRAY_FREE(&intake->vms);
    method_queue_free(intake->methods);
    MAP_FOREACH (entry, &intake->dropped_by_uid)
        free(entry->pointer);
    map_free(&intake->dropped_by_uid);
    pthread_mutex_destroy(&intake->lock);
    free(intake);
}

static struct intake_vm *find_or_add_vm(struct intake *intake, const struct vm_info *info)
{
    uint64_t id_hash = hash_text(0, info->id);
    ARRAY_FOREACH (indexed, &intake->vms) {
        if (indexed->id_hash == id_hash && strcmp(indexed->vm->info.id, info->id) == 0)
            return indexed->vm;
    }
    if (intake->vms.count >= INTAKE_MAX_VMS)
        return NULL;
    struct intake_vm *vm = xcalloc(1, sizeof *vm);
    vm->info = *info;
    vm->is_changed = true;
    vm->whole_from_ns = intake->whole_from_ns;
    ARRAY_PUSH(&intake->vms, (struct indexed_vm){id_hash, vm});
    return vm;
}

static void update_vm(struct intake *intake, struct intake_vm *vm, const struct vm_info *info)
{
    /* A segment has one owner. */
    if (info->ended_ns || info->uid != vm->info.uid)
        end_segment(intake, vm);
    vm->info = *info;
    vm->is_changed = true;
}

static bool is_filling(const struct intake *intake)
{
    return intake->queued_bytes > INTAKE_QUEUE_LIMIT / 2 || intake->ended_vms > INTAKE_MAX_VMS / 8;
}

bool intake_note_vm(struct intake *intake, const struct vm_info *info)
{
    pthread_mutex_lock(&intake->lock);
    struct intake_vm *vm = find_or_add_vm(intake, info);
    if (vm)
        update_vm(intake, vm, info);
    intake->ended_vms += info->ended_ns != 0;
    bool is_urgent = is_filling(intake);
    pthread_mutex_unlock(&intake->lock);
    return is_urgent;
}

static bool segment_takes(const struct intake *intake, const struct intake_vm *vm, uint64_t time_ns)
{
    const struct segment_limits *limits = &intake->limits;
    /* A sample may precede the segment's start only in the first block, since a stored start never changes. An earlier
     * one begins a new segment. */
    uint64_t leeway_ns = encoder_block(vm->encoder)->sequence == 0 ? MAX_DISORDER_S * NS_PER_S : 0;
    return time_ns + leeway_ns >= vm->segment_start_ns && time_ns < vm->segment_start_ns + limits->span_ns &&
           vm->segment_entries < limits->entries && vm->segment_bytes < MAX_SEGMENT_BYTES &&
           vm->segment_bytes < limits->bytes + vm->saved_bytes &&
           encoder_memory(vm->encoder) < OWN_MEMORY + SHARED_MEMORY / intake->vms.count;
}

static void queue_sample(struct intake *intake, struct intake_vm *vm, const struct sample *sample)
{
    if (sample->vm->uid != vm->info.uid)
        update_vm(intake, vm, sample->vm);
    vm->info.counts = sample->vm->counts;
    if (vm->encoder && !segment_takes(intake, vm, sample->time_ns))
        end_segment(intake, vm);
    size_t added = 0;
    if (!vm->encoder) {
        vm->encoder = encoder_new(intake->limits.time_unit_ns);
        vm->segment_serial = ++intake->segment_count;
        vm->methods = methods_begin(intake->methods, vm->segment_serial, vm->info.uid);
        encoder_keep_details(vm->encoder, vm->methods);
        vm->segment_start_ns = sample->time_ns;
        vm->segment_entries = vm->segment_bytes = vm->saved_bytes = 0;
        added = sizeof(struct queued_block);
    }
    size_t size_before = block_size(encoder_block(vm->encoder));
    encoder_add(vm->encoder, sample);
    added += block_size(encoder_block(vm->encoder)) - size_before;
    vm->segment_entries++;
    vm->segment_bytes += added;
    vm->queued_bytes += added;
    intake->queued_bytes += added;
}

bool intake_add_sample(struct intake *intake, const struct sample *sample)
{
    pthread_mutex_lock(&intake->lock);
    struct intake_vm *vm = find_or_add_vm(intake, sample->vm);
    if (vm && (intake->queued_bytes < INTAKE_QUEUE_LIMIT || vm->queued_bytes < INTAKE_VM_RESERVE))
        queue_sample(intake, vm, sample);
    else
        count_dropped(intake, vm, sample->vm->uid,
                      &(struct block_span){sample->time_ns, sample->time_ns + 1, sample->weight});
    bool is_urgent = is_filling(intake);
    pthread_mutex_unlock(&intake->lock);
    return is_urgent;
}

void intake_add_counters(struct intake *intake, const struct vm_info *info)
{
    pthread_mutex_lock(&intake->lock);
    struct intake_vm *vm = find_or_add_vm(intake, info);
    if (vm) {
        if (info->uid != vm->info.uid)
            update_vm(intake, vm, info);
        vm->readings.all.count -= vm->readings.all.count == INTAKE_MAX_READINGS;
        ARRAY_PUSH(&vm->readings.all, (struct queued_reading){info->counters, info->uid});
    }
    pthread_mutex_unlock(&intake->lock);
}

struct intake_status intake_status(struct intake *intake, uint32_t uid)
{
    pthread_mutex_lock(&intake->lock);
    struct intake_status status = {0};
    MAP_FOREACH (entry, &intake->dropped_by_uid) {
        if (uid == ALL_USERS || uid == entry->key)
            block_span_extend(&status.dropped, entry->pointer);
    }
    ARRAY_FOREACH (indexed, &intake->vms) {
        const struct intake_vm *vm = indexed->vm;
        ARRAY_FOREACH (queued, &vm->queue.all) {
            if (uid == ALL_USERS || uid == queued->uid)
                block_span_extend(&status.queued, &queued->block.span);
        }
        if ((uid == ALL_USERS || uid == vm->info.uid) && vm->encoder && encoder_block(vm->encoder)->entry_count)
            block_span_extend(&status.queued, &encoder_block(vm->encoder)->span);
    }
    pthread_mutex_unlock(&intake->lock);
    return status;
}

bool intake_end_segment(struct intake *intake, int64_t row)
{
    bool has_found = false;
    pthread_mutex_lock(&intake->lock);
    ARRAY_FOREACH (indexed, &intake->vms) {
        if (!row || indexed->vm->tail.row == row) {
            end_segment(intake, indexed->vm);
            has_found = true;
        }
    }
    pthread_mutex_unlock(&intake->lock);
    return has_found;
}

void intake_restart(struct intake *intake)
{
    pthread_mutex_lock(&intake->lock);
    methods_forget_rows(intake->methods);
    ARRAY_FOREACH (indexed, &intake->vms) {
        /* A segment of which nothing reached the old database is still whole, and can go into the new one. */
        if (indexed->vm->tail.row)
            intake_discard_queue(intake, indexed->vm);
        indexed->vm->counter_tail.row = 0;
        indexed->vm->is_changed = true;
        indexed->vm->has_row = false;
    }
    pthread_mutex_unlock(&intake->lock);
}
