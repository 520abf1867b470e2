/* Hands what is queued to a flush, and settles it once the write has succeeded or failed. */
#include "daemon/store/intake_internal.h"

/* The pages that a flush changes for one VM, beyond those of its blocks; and those of its description. */
enum {
    VM_WRITE_BYTES = 2 << 10,
    DESCRIPTION_BYTES = 3 << 10,
};

static struct segment_tail copy_tail(const struct segment_tail *tail)
{
    struct segment_tail copy = {.row = tail->row, .saved_bytes = tail->saved_bytes};
    if (tail->recent_names.size)
        buffer_append(&copy.recent_names, tail->recent_names.data, tail->recent_names.size);
    ARRAY_FOREACH (slot, &tail->minutes.slots)
        ARRAY_PUSH(&copy.minutes.slots, *slot);
    return copy;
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
        intake_cut_block(vm);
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
        intake_cut_block(vm);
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
            intake_free_vm(intake, vm);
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
        if (intake_free_blocks(intake, item->vm, &item->blocks, is_committed))
            intake_discard_queue(intake, item->vm);
        if (is_adding_to_tail(item->vm))
            item->vm->saved_bytes = item->tail->saved_bytes;
        ARRAY_FREE(&item->readings.all);
        intake_free_tail(&item->tail_before);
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
    intake_free_tail(&vm->tail);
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
