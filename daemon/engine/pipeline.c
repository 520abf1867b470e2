/* Takes each record from the ring to the sinks.
 *
 * A record goes to its VM's backlog if it needs something from a parser or a job, or if its user's turn is over. So do
 * all after it, because names must be decoded in order. Other VMs go on. A record that has waited too long for a parser
 * is finished with what is known. A user who stays behind loses their old records, and then the kernel sends no more.
 */
#include "daemon/engine/internal.h"

#define MAX_WAIT_NS (2 * NS_PER_S)
#define MAX_LAG_NS NS_PER_S

static struct sample sample_for(const struct engine *engine, const struct vm *vm, uint64_t time_ns)
{
    return (struct sample){
        .vm = &vm->info,
        .frames = engine->stitched.frames,
        .frame_count = engine->stitched.count,
        .flags = engine->stitched.flags,
        .time_ns = time_ns + engine->steady_offset_ns,
        .cpu = PROFILE_NO_CPU,
        .sources = vm->sources,
        .track = {.vm_id = vm->info.id, .image = vm->info.image, .pid = vm->info.pid, .tid = vm->info.pid},
    };
}

static void count(struct sample_counts *counts, uint16_t flags)
{
    counts->taken++;
    counts->incomplete += !!(flags & SAMPLE_INCOMPLETE);
    counts->truncated += !!(flags & SAMPLE_TRUNCATED);
}

struct sample pipeline_stitch(struct engine *engine, const struct vm *vm, const struct ring_record *record,
                              const struct cog_frames *walked)
{
    const struct record_header *header = record->header;
    stitch(&engine->stitched, &(struct stitch_input){
                                  .record = record,
                                  .smalltalk = walked,
                                  .native = record->native ? &engine->native : NULL,
                                  .image = &vm->image,
                                  .kernel_names = engine->kernel_names,
                              });
    struct sample sample = sample_for(engine, vm, header->time_ns);
    sample.cpu = header->cpu;
    sample.track.tid = header->tid;
    sample.track.thread_name = header->thread_name;
    if (engine->stitched.knows_process) {
        sample.track.process_name = walked->process_name;
        sample.track.process_id = walked->stack.process_hash;
        sample.track.priority = walked->stack.priority;
    }
    return sample;
}

static enum measure measure_of(const struct record_header *header)
{
    return header->cause == CAUSE_TIMER ? MEASURE_CPU_NS : MEASURE_BYTES;
}

static void deliver(struct engine *engine, struct vm *vm, const struct ring_record *record,
                    const struct cog_frames *walked)
{
    const struct record_header *header = record->header;
    struct sample sample = pipeline_stitch(engine, vm, record, walked);
    if (engine->stitched.reason)
        log_debug("%s: incomplete (%s) at %#llx", vm->info.id, incomplete_reason_name(engine->stitched.reason),
                  header->pc - vm->handle->cog.bias);
    count(&vm->info.counts, sample.flags);
    count(&vm->owner->counts, sample.flags);
    vm->owner->incomplete[engine->stitched.reason]++;
    if (header->cause == CAUSE_ALLOCATION)
        objects_describe(engine, vm, record, &sample);
    if (ring_record_begins_wait(record))
        waits_begin(vm, &sample, header);
    else
        deliver_sample(engine, vm, &sample, measure_of(header), header->time_ns, header->amount);
}

static const struct cog_frames *decode(struct vm *vm, const struct ring_record *record)
{
    struct cog_names *names = vm->names[record->header->kind == RECORD_ANCHOR ? RECORD_ANCHOR : RECORD_SAMPLE];
    return cog_names_decode(names, &vm->handle->cog.build->version->layout, record->stack, record->walked_size);
}

static bool awaits_image(struct engine *engine, struct vm *vm, const struct ring_record *record)
{
    if (vm->is_ending || vm->image.is_loaded || record->stack->end == COG_END_NO_SMALLTALK ||
        vm->image_read_ns > record->header->time_ns)
        return false;
    image_request(engine, vm);
    return true;
}

/* Returns false if the record has to wait. */
static bool finish(struct engine *engine, struct vm *vm, const struct ring_record *record, bool may_wait)
{
    const struct record_header *header = record->header;
    if (header->kind == RECORD_RESUME) {
        waits_end(engine, vm, header);
        return true;
    }
    if (header->kind == RECORD_FATE) {
        objects_deliver_fate(vm, header->amount, header->cause);
        return true;
    }
    if (header->kind == RECORD_ANCHOR) {
        vm->anchor = decode(vm, record);
        return true;
    }
    if (may_wait && awaits_image(engine, vm, record))
        return false;
    if (record->native) {
        if (may_wait && !vm->is_ending && vm->stale_ns && header->time_ns >= vm->stale_ns)
            return false;
        bool is_earlier = vm->previous_space && header->time_ns < vm->switched_ns;
        if (!unwind(&engine->native, record, is_earlier ? vm->previous_space : vm->space, engine->finder) && may_wait)
            return false;
    }

    const struct cog_frames *walked = decode(vm, record);
    if (walked->stack.end == COG_END_ANCHORED && vm->anchor)
        walked = vm->anchor;
    deliver(engine, vm, record, walked);
    return true;
}

struct sample pipeline_lost(struct engine *engine, const struct vm *vm)
{
    engine->stitched.frames[0] = lost_frame();
    engine->stitched.count = 1;
    engine->stitched.flags = SAMPLE_LOST;
    struct sample sample = sample_for(engine, vm, vm->last_seen_ns ?: monotonic_ns());
    sample.fate = COG_SAMPLE_LOST;
    return sample;
}

static void count_lost(struct vm *vm, enum lost_reason reason, uint64_t samples)
{
    vm->info.counts.lost += samples;
    vm->owner->counts.lost += samples;
    vm->owner->lost[reason] += samples;
}

/* The record becomes a lost sample. Its names are still decoded, since later records refer to them. */
static void drop(struct engine *engine, struct vm *vm, const struct ring_record *record)
{
    const struct record_header *header = record->header;
    decode(vm, record);
    count_lost(vm, LOST_OVER_SHARE, 1);
    if (ring_record_begins_wait(record)) {
        waits_note_lack(vm);
        return;
    }
    struct sample sample = pipeline_lost(engine, vm);
    sample.time_ns = header->time_ns + engine->steady_offset_ns;
    sample.is_over_share = true;
    if (header->cause == CAUSE_ALLOCATION)
        objects_describe(engine, vm, record, &sample);
    deliver_sample(engine, vm, &sample, measure_of(header), header->time_ns, header->amount);
}

static bool first_is_overdue(const struct vm *vm, uint64_t now_ns)
{
    uint64_t behind_since_ns = vm->payer->behind_since_ns;
    return behind_since_ns && now_ns > behind_since_ns + MAX_LAG_NS &&
           backlog_has_older(&vm->backlog, now_ns - MAX_LAG_NS);
}

/* Returns false if the first record has to wait. */
static bool finish_first(struct engine *engine, struct vm *vm, uint64_t now_ns)
{
    const struct account *account = vm->payer->account;
    struct ring_record record = backlog_first(&vm->backlog);
    if (record.header->kind == RECORD_SAMPLE && first_is_overdue(vm, now_ns)) {
        drop(engine, vm, &record);
        return true;
    }
    bool is_filling =
        !account_has_room(account, RESOURCE_BACKLOG_BYTES) ||
        account_used(account, RESOURCE_BACKLOG_BYTES) > account_limit(account, RESOURCE_BACKLOG_BYTES)->per_user / 2;
    bool may_wait = !is_filling && now_ns < vm->backlog.moved_ns + MAX_WAIT_NS;
    if (!finish(engine, vm, &record, may_wait))
        return false;
    if (may_wait || is_filling)
        vm->backlog.moved_ns = now_ns;
    return true;
}

static void note_short_turn(struct engine *engine, struct engine_user *user, uint64_t now_ns)
{
    user->behind_since_ns = user->behind_since_ns ?: now_ns;
    user->short_step = engine->step;
    engine->needs_step = true;
}

static void work_off_backlog(struct engine *engine, struct vm *vm)
{
    struct engine_user *user = vm->payer;
    for (uint64_t now_ns = monotonic_ns(); !backlog_is_empty(&vm->backlog); backlog_pop(&vm->backlog)) {
        if (!user_has_time(user)) {
            note_short_turn(engine, user, now_ns);
            return;
        }
        bool is_finished = finish_first(engine, vm, now_ns);
        now_ns = user_spend(engine, user, now_ns);
        if (!is_finished)
            return;
    }
}

static uint64_t growth_of(const u64 *counter, u64 *known)
{
    uint64_t growth = __atomic_load_n(counter, __ATOMIC_ACQUIRE) - *known;
    *known += growth;
    return growth;
}

static void deliver_losses(struct engine *engine, struct vm *vm, enum measure measure)
{
    const struct losses *counted = &vm->slot->lost[measure];
    struct losses *known = &vm->lost[measure];
    /* The kernel counts the reasons last, so in this order they are never more than the samples. */
    uint64_t skipped = growth_of(&counted->skipped, &known->skipped);
    uint64_t paused = growth_of(&counted->paused, &known->paused);
    uint64_t samples = growth_of(&counted->count, &known->count), amount = growth_of(&counted->amount, &known->amount);
    count_lost(vm, LOST_TO_SLOW_WALK, skipped);
    count_lost(vm, LOST_OVER_SHARE, paused);
    count_lost(vm, LOST_IN_FULL_RING, samples - skipped - paused);
    if (amount == 0)
        return;

    struct sample sample = pipeline_lost(engine, vm);
    sample.time_ns -= measure == MEASURE_WAIT_NS ? amount : 0;
    sample.lost_since_ns = later_of(vm->last_record_ns, engine->stepped_ns) + engine->steady_offset_ns;
    sample.is_over_share = paused > 0;
    deliver_sample(engine, vm, &sample, measure, sample.time_ns - engine->steady_offset_ns, amount);
}

void pipeline_deliver_losses(struct engine *engine, struct vm *vm)
{
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++)
        deliver_losses(engine, vm, measure);
}

void pipeline_deliver_untimed(struct engine *engine, struct vm *vm, struct cpu_mark since)
{
    uint64_t cpu_ns = later_of(proc_cpu_ns(vm->info.pid), since.cpu_ns) - since.cpu_ns;
    count_lost(vm, LOST_BEFORE_TIMERS, cpu_ns / vm->wanted_period_ns);
    struct sample sample = pipeline_lost(engine, vm);
    sample.lost_since_ns = since.time_ns + engine->steady_offset_ns;
    deliver_spread(vm, &sample, since.time_ns, cpu_ns);
}

static bool lacks_memory(const struct vm *vm)
{
    const struct account *account = vm->payer->account;
    return !account_has_room(account, RESOURCE_BACKLOG_BYTES) || !account_has_room(account, RESOURCE_NAME_BYTES);
}

void pipeline_tend(struct engine *engine, struct vm *vm)
{
    if (vm->payer->short_step + 1 < engine->step)
        vm->payer->behind_since_ns = 0;
    if (!backlog_is_empty(&vm->backlog) && !batching_holds(engine, vm))
        work_off_backlog(engine, vm);
    pipeline_deliver_losses(engine, vm);
    charge_set(&vm->name_bytes, cog_names_bytes(vm->names[RECORD_SAMPLE]) + cog_names_bytes(vm->names[RECORD_ANCHOR]) +
                                    waits_bytes(vm) + objects_bytes(vm));
    uint64_t now_ns = monotonic_ns();
    backlog_trim(&vm->backlog, now_ns);
    /* Dropping a record takes time too. If more came meanwhile, it could take all of the user's turns. */
    vm->slot->is_paused = lacks_memory(vm) || first_is_overdue(vm, now_ns);
}

void pipeline_on_record(void *context, const void *bytes, size_t size)
{
    struct engine *engine = context;
    const struct record_header *header = bytes;
    struct vm *vm = header->slot < MAX_VMS ? engine->vm_by_slot[header->slot] : NULL;
    if (!vm || vm->serial != header->serial)
        return;
    if (header->kind == RECORD_EXEC) {
        vm_stop(engine, vm);
        /* The exec may be the very one that started the VM, if that was found in its last moments. */
        discovery_request(engine, vm->info.pid);
        return;
    }
    struct ring_record record;
    if (!ring_record_parse(&record, bytes, size))
        return;
    /* Draining makes room, so later records say nothing of when the ring was full. */
    if (header->time_ns < engine->alive_ns)
        vm->last_record_ns = header->time_ns;
    if (vm->last_seen_ns)
        vm->last_seen_ns = later_of(vm->last_seen_ns, header->time_ns);
    /* The VM may have run in code that it mapped since the code feed was last read. */
    if (record.native && header->time_ns > engine->feed_read_ns)
        discovery_read_feed(engine);

    if (header->time_ns > vm->ownership.checked_ns)
        ownership_check(engine, vm);

    if (!batching_takes(engine, vm, size) && backlog_is_empty(&vm->backlog)) {
        uint64_t now_ns = vm->backlog.moved_ns = monotonic_ns();
        bool is_finished = user_has_time(vm->payer) && finish(engine, vm, &record, true);
        user_spend(engine, vm->payer, now_ns);
        if (is_finished)
            return;
    }
    backlog_push(&vm->backlog, bytes, size);
    vm->slot->is_paused |= lacks_memory(vm);
}
