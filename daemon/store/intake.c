#include "daemon/store/intake.h"

#include "daemon/store/encoder.h"
#include "daemon/store/methods.h"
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

/* The pages that a flush changes for one VM, beyond those of its blocks; and those of its description. */
enum {
    VM_WRITE_BYTES = 2 << 10,
    DESCRIPTION_BYTES = 3 << 10,
};

struct intake_vm {
    struct vm_info info;
    bool is_changed, has_row;
    struct encoder *encoder; /* of the open segment, if there is one */
    struct segment_methods *methods;
    uint64_t segment_serial, segment_start_ns, segment_entries, segment_bytes;
    uint64_t saved_bytes; /* of those, by the compression of the blocks that are written */
    struct queued_blocks queue;
    size_t queued_bytes; /* with the encoder's block */
    struct segment_tail tail;
    struct queued_readings readings;
    struct counter_tail counter_tail;
    uint64_t whole_from_ns;
};

struct indexed_vm {
    uint64_t id_hash;
    struct intake_vm *vm;
};

struct intake {
    pthread_mutex_t lock;
    struct segment_limits limits;
    struct watch *watch;
    struct method_queue *methods;
    uint64_t segment_count;
    ARRAY(struct indexed_vm) vms;
    size_t queued_bytes, ended_vms;
    struct map dropped_by_uid; /* a struct block_span each */
    uint64_t whole_from_ns;    /* of the VMs that have no place in `vms` */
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

/* Returns whether any block was lost. */
static bool free_blocks(struct intake *intake, struct intake_vm *vm, struct queued_blocks *blocks, bool is_committed)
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

static void cut_block(struct intake_vm *vm)
{
    if (vm->encoder && encoder_block(vm->encoder)->entry_count)
        ARRAY_PUSH(&vm->queue.all, (struct queued_block){.block = encoder_cut(vm->encoder),
                                                         .uid = vm->info.uid,
                                                         .segment_serial = vm->segment_serial});
}

static void end_segment(struct intake *intake, struct intake_vm *vm)
{
    cut_block(vm);
    if (vm->encoder)
        methods_end(intake->methods, vm->methods);
    vm->is_changed |= vm->encoder != NULL; /* a good moment to bring its counts up to date */
    encoder_free(vm->encoder);
    vm->encoder = NULL;
}

/* Drops the VM's queued blocks, which cannot be decoded once an earlier block of their segment is lost. */
static void discard_queue(struct intake *intake, struct intake_vm *vm)
{
    end_segment(intake, vm);
    free_blocks(intake, vm, &vm->queue, false);
    intake->queued_bytes -= vm->queued_bytes;
    vm->queued_bytes = 0;
    vm->tail.row = 0;
}

static void free_tail(struct segment_tail *tail)
{
    buffer_free(&tail->recent_names);
    ARRAY_FREE(&tail->minutes.slots);
}

static struct segment_tail copy_tail(const struct segment_tail *tail)
{
    struct segment_tail copy = {.row = tail->row, .saved_bytes = tail->saved_bytes};
    if (tail->recent_names.size)
        buffer_append(&copy.recent_names, tail->recent_names.data, tail->recent_names.size);
    ARRAY_FOREACH (slot, &tail->minutes.slots)
        ARRAY_PUSH(&copy.minutes.slots, *slot);
    return copy;
}

static void free_vm(struct intake *intake, struct intake_vm *vm)
{
    discard_queue(intake, vm);
    free_tail(&vm->tail);
    ARRAY_FREE(&vm->readings.all);
    buffer_free(&vm->counter_tail.minutes);
    free(vm);
}

void intake_free(struct intake *intake)
{
    if (!intake)
        return;
    ARRAY_FOREACH (indexed, &intake->vms)
        free_vm(intake, indexed->vm);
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

static bool has_work(const struct intake_vm *vm)
{
    return vm->is_changed || vm->queued_bytes || vm->queue.all.count || vm->readings.all.count;
}

static uint64_t bytes_beside_blocks(const struct intake_vm *vm)
{
    return VM_WRITE_BYTES + (vm->is_changed ? DESCRIPTION_BYTES : 0);
}

uint64_t intake_waiting_bytes(struct intake *intake)
{
    pthread_mutex_lock(&intake->lock);
    uint64_t bytes = intake->queued_bytes;
    ARRAY_FOREACH (indexed, &intake->vms)
        bytes += has_work(indexed->vm) ? bytes_beside_blocks(indexed->vm) : 0;
    pthread_mutex_unlock(&intake->lock);
    return bytes;
}

/* Takes the VM's first `count` blocks, and all else that it has. Its encoder's block must have been cut. */
static void take_vm(struct intake *intake, struct intake_vm *vm, size_t count, struct batch *batch)
{
    struct queued_blocks left = {0};
    size_t left_bytes = 0;
    for (size_t i = count; i < vm->queue.all.count; i++) {
        ARRAY_PUSH(&left.all, vm->queue.all.items[i]);
        left_bytes += block_size(&vm->queue.all.items[i].block);
    }
    vm->queue.all.count = count;
    ARRAY_PUSH(&batch->vms, (struct batch_item){vm->info, vm->is_changed, vm->queue, &vm->tail, vm, vm->readings,
                                                &vm->counter_tail, copy_tail(&vm->tail), vm->whole_from_ns});
    vm->readings = (struct queued_readings){0};
    vm->is_changed = false;
    vm->queue = left;
    intake->queued_bytes = intake->queued_bytes - vm->queued_bytes + left_bytes;
    vm->queued_bytes = left_bytes;
}

bool intake_take(struct intake *intake, uint64_t bytes, struct batch *batch)
{
    *batch = (struct batch){0};
    bool has_more = false;
    uint64_t taken = 0;
    pthread_mutex_lock(&intake->lock);
    ARRAY_FOREACH (indexed, &intake->vms) {
        struct intake_vm *vm = indexed->vm;
        if (!has_work(vm))
            continue;
        taken += bytes_beside_blocks(vm);
        if ((has_more = batch->vms.count && taken > bytes))
            break;
        cut_block(vm);
        size_t count = 0;
        while (count < vm->queue.all.count && !has_more) {
            taken += block_size(&vm->queue.all.items[count].block);
            has_more = taken > bytes && (count || batch->vms.count);
            count += !has_more;
        }
        take_vm(intake, vm, count, batch);
        if (has_more)
            break;
    }
    intake->ended_vms = 0;
    pthread_mutex_unlock(&intake->lock);
    return has_more;
}

void intake_take_rest(struct intake *intake, int64_t row, struct batch *batch)
{
    *batch = (struct batch){0};
    pthread_mutex_lock(&intake->lock);
    ARRAY_FOREACH (indexed, &intake->vms) {
        struct intake_vm *vm = indexed->vm;
        if (vm->tail.row != row)
            continue;
        cut_block(vm);
        size_t count = 0;
        while (count < vm->queue.all.count && vm->queue.all.items[count].block.sequence)
            count++;
        take_vm(intake, vm, count, batch);
    }
    pthread_mutex_unlock(&intake->lock);
}

/* After a failed write, an ended VM is kept for the next flush only if the database still shows it as running. */
static void forget_ended_vms(struct intake *intake, bool is_committed)
{
    size_t kept = 0;
    ARRAY_FOREACH (indexed, &intake->vms) {
        struct intake_vm *vm = indexed->vm;
        if (vm->info.ended_ns && !(is_committed ? has_work(vm) : vm->has_row))
            free_vm(intake, vm);
        else
            intake->vms.items[kept++] = *indexed;
    }
    intake->vms.count = kept;
}

static bool is_adding_to_tail(const struct intake_vm *vm)
{
    return vm->encoder && encoder_block(vm->encoder)->sequence > 0 && !vm->queue.all.count;
}

void intake_finish(struct intake *intake, struct batch *batch, bool is_committed)
{
    pthread_mutex_lock(&intake->lock);
    ARRAY_FOREACH (item, &batch->vms) {
        if (free_blocks(intake, item->vm, &item->blocks, is_committed))
            discard_queue(intake, item->vm);
        if (is_adding_to_tail(item->vm))
            item->vm->saved_bytes = item->tail->saved_bytes;
        ARRAY_FREE(&item->readings.all);
        free_tail(&item->tail_before);
        if (!is_committed)
            item->counter_tail->row = 0;
        item->vm->is_changed |= !is_committed;
        item->vm->has_row |= is_committed;
    }
    forget_ended_vms(intake, is_committed);
    pthread_mutex_unlock(&intake->lock);
    ARRAY_FREE(&batch->vms);
}

static size_t bytes_of(const struct queued_blocks *blocks)
{
    size_t bytes = 0;
    ARRAY_FOREACH (queued, &blocks->all)
        bytes += sizeof *queued + block_size(&queued->block);
    return bytes;
}

/* Its counters' readings are let go, which costs only detail: the next one has the totals. */
static void put_back(struct intake *intake, struct batch_item *item)
{
    struct intake_vm *vm = item->vm;
    vm->queued_bytes += bytes_of(&item->blocks);
    intake->queued_bytes += bytes_of(&item->blocks);
    ARRAY_FOREACH (later, &vm->queue.all)
        ARRAY_PUSH(&item->blocks.all, *later);
    ARRAY_FREE(&vm->queue.all);
    vm->queue = item->blocks;
    free_tail(&vm->tail);
    vm->tail = item->tail_before;
    ARRAY_FREE(&item->readings.all);
    vm->counter_tail.row = 0;
    vm->is_changed = true;
}

bool intake_put_back(struct intake *intake, struct batch *batch)
{
    pthread_mutex_lock(&intake->lock);
    size_t bytes = intake->queued_bytes;
    ARRAY_FOREACH (item, &batch->vms)
        bytes += bytes_of(&item->blocks);
    /* Well short of is_filling(), which would have the write tried again at once. */
    bool has_room = bytes < INTAKE_QUEUE_LIMIT / 4 && intake->vms.count < INTAKE_MAX_VMS * 3 / 4;
    if (has_room) {
        ARRAY_FOREACH (item, &batch->vms)
            put_back(intake, item);
        ARRAY_FREE(&batch->vms);
    }
    pthread_mutex_unlock(&intake->lock);
    return has_room;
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
            discard_queue(intake, indexed->vm);
        indexed->vm->counter_tail.row = 0;
        indexed->vm->is_changed = true;
        indexed->vm->has_row = false;
    }
    pthread_mutex_unlock(&intake->lock);
}
