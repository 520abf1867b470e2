/* Takes each record from the ring to the sinks.
 *
 * A record that needs something from a parser or a job goes to its VM's backlog, and so do all after it, because names
 * must be decoded in order. Other VMs go on. A backlog that is too long or too old is finished with what is known. */
#include "daemon/engine/internal.h"

enum {
    MAX_BACKLOG_BYTES = 8 << 20
};

#define MAX_WAIT_NS (2 * NS_PER_S)

static struct sample sample_for(const struct engine *engine, const struct vm *vm, uint64_t time_ns)
{
    return (struct sample){
        .vm = &vm->info,
        .frames = engine->stitched.frames,
        .frame_count = engine->stitched.count,
        .flags = engine->stitched.flags,
        .time_ns = time_ns + engine->unix_offset_ns,
        .cpu = PROFILE_NO_CPU,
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

static void deliver(struct engine *engine, struct vm *vm, const struct ring_record *record,
                    const struct cog_frames *walked)
{
    const struct record_header *header = record->header;
    struct sample sample = pipeline_stitch(engine, vm, record, walked);
    if (engine->stitched.reason)
        log_debug("%s: incomplete (%s) at %#llx", vm->info.id, incomplete_reason_name(engine->stitched.reason),
                  header->pc - vm->bias);
    count(&vm->info.counts, sample.flags);
    count(&vm->user_tally->counts, sample.flags);
    vm->user_tally->incomplete[engine->stitched.reason]++;
    if (ring_record_begins_wait(record))
        waits_begin(vm, &sample, header);
    else
        sinks_deliver(vm, &sample, header->cause == CAUSE_TIMER ? MEASURE_CPU_NS : MEASURE_BYTES, header->time_ns,
                      header->amount);
}

static bool awaits_image(struct engine *engine, const struct vm *vm, const struct ring_record *record)
{
    if (vm->is_ending || vm->image.is_loaded || record->stack->end == COG_END_NO_SMALLTALK ||
        vm->image_read_ns > record->header->time_ns)
        return false;
    jobs_submit_first(engine->jobs, discovery_read_image_job, vm->info.pid);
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
    if (header->kind == RECORD_ANCHOR) {
        vm->anchor = cog_names_decode(vm->names[RECORD_ANCHOR], record->stack, record->walked_size);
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

    const struct cog_frames *walked = cog_names_decode(vm->names[RECORD_SAMPLE], record->stack, record->walked_size);
    if (walked->stack.end == COG_END_ANCHORED && vm->anchor)
        walked = vm->anchor;
    deliver(engine, vm, record, walked);
    return true;
}

static size_t aligned(size_t size)
{
    return (size + sizeof size - 1) & ~(sizeof size - 1);
}

static void add_to_backlog(struct vm *vm, const void *record, size_t size)
{
    static const char padding[sizeof size];
    buffer_append(&vm->backlog, &size, sizeof size);
    buffer_append(&vm->backlog, record, size);
    buffer_append(&vm->backlog, padding, aligned(size) - size);
}

/* Returns the room that it takes. */
static size_t first_in_backlog(const struct vm *vm, struct ring_record *record)
{
    const size_t *size = (const void *)(vm->backlog.data + vm->backlog_start);
    ring_record_parse(record, size + 1, *size);
    return sizeof *size + aligned(*size);
}

static void work_off_backlog(struct engine *engine, struct vm *vm)
{
    uint64_t now_ns = monotonic_ns();
    while (vm->backlog_start < vm->backlog.size) {
        struct ring_record record;
        size_t room = first_in_backlog(vm, &record);
        bool may_wait = vm->backlog.size < MAX_BACKLOG_BYTES && now_ns < vm->backlog_moved_ns + MAX_WAIT_NS;
        if (!finish(engine, vm, &record, may_wait))
            return;
        vm->backlog_start += room;
        vm->backlog_moved_ns = may_wait ? now_ns : vm->backlog_moved_ns;
    }
    buffer_free(&vm->backlog);
    vm->backlog_start = 0;
}

struct sample pipeline_lost(struct engine *engine, const struct vm *vm)
{
    engine->stitched.frames[0] = lost_frame();
    engine->stitched.count = 1;
    engine->stitched.flags = SAMPLE_LOST;
    return sample_for(engine, vm, monotonic_ns());
}

static void deliver_losses(struct engine *engine, struct vm *vm, enum measure measure)
{
    struct losses *known = &vm->lost[measure];
    /* The kernel counts these last, so they are never more than the samples. */
    uint64_t skipped = __atomic_load_n(&vm->slot->lost[measure].skipped, __ATOMIC_ACQUIRE);
    vm->user_tally->skipped_ticks += skipped - known->skipped;
    known->skipped = skipped;
    uint64_t samples = __atomic_load_n(&vm->slot->lost[measure].count, __ATOMIC_RELAXED) - known->count;
    uint64_t amount = __atomic_load_n(&vm->slot->lost[measure].amount, __ATOMIC_RELAXED) - known->amount;
    if (samples == 0)
        return;
    known->count += samples;
    known->amount += amount;
    vm->info.counts.lost += samples;
    vm->user_tally->counts.lost += samples;

    struct sample sample = pipeline_lost(engine, vm);
    uint64_t before_ns = measure == MEASURE_WAIT_NS ? amount : 0;
    sample.time_ns -= before_ns;
    sinks_deliver(vm, &sample, measure, sample.time_ns - engine->unix_offset_ns, amount);
}

void pipeline_resume(struct engine *engine, struct vm *vm)
{
    if (vm->backlog.size)
        work_off_backlog(engine, vm);
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++)
        deliver_losses(engine, vm, measure);
}

bool pipeline_has_older(const struct vm *vm, uint64_t time_ns)
{
    struct ring_record record;
    return vm->backlog.size && first_in_backlog(vm, &record) && record.header->time_ns < time_ns;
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
        return;
    }
    struct ring_record record;
    if (!ring_record_parse(&record, bytes, size))
        return;
    /* It may have run in code that was mapped since the last look. */
    if (record.native && header->time_ns > engine->feed_read_ns)
        discovery_read_feed(engine);

    if (vm->backlog.size == 0) {
        if (finish(engine, vm, &record, true))
            return;
        vm->backlog_moved_ns = monotonic_ns();
    }
    add_to_backlog(vm, bytes, size);
    if (vm->backlog.size >= MAX_BACKLOG_BYTES)
        work_off_backlog(engine, vm);
}
