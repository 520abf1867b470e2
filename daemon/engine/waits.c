/* Wall mode: keeps the stack of each thread that is off the CPU, and delivers it with the time that passes.
 *
 * The kernel sends the stack when a thread leaves its CPU. A job reads those of threads that had left before the
 * recording began, or whose record was not made or did not arrive. */
#include "daemon/engine/internal.h"
#include "daemon/engine/kept_sample.h"

enum {
    MAX_THREADS = 1024
};

#define FORGET_THREAD_NS (10 * NS_PER_S)

struct thread {
    uint32_t tid;
    bool is_waiting;
    uint64_t seen_ns;      /* when it was last known to leave a CPU, be off it, or come back */
    uint64_t delivered_ns; /* the time of its wait until then has been delivered */
    uint64_t first_ns;     /* where the delivered part of its wait begins */
    struct kept_sample stack;
};

struct waits {
    ARRAY(struct thread) threads;
    size_t stack_bytes;
    uint64_t without_stack, lost_ends; /* the slot's counts, when they were last looked at */
    bool wanted_lines;
};

void waits_note_lack(struct vm *vm)
{
    if (vm->waits && !vm->waits_lack_ns)
        vm->waits_lack_ns = monotonic_ns();
}

void waits_enable(struct vm *vm, bool is_wanted)
{
    vm->slot->wants_waits = is_wanted;
    if (is_wanted && !vm->waits) {
        vm->waits = xcalloc(1, sizeof *vm->waits);
        vm->waits->without_stack = vm->slot->waits_without_stack;
        vm->waits->lost_ends = vm->slot->lost[MEASURE_WAIT_NS].count;
        waits_note_lack(vm);
    } else if (!is_wanted && vm->waits) {
        ARRAY_FOREACH (thread, &vm->waits->threads)
            kept_sample_free(&thread->stack);
        ARRAY_FREE(&vm->waits->threads);
        free(vm->waits);
        vm->waits = NULL;
        vm->waits_lack_ns = 0;
    }
    if (!vm->waits)
        return;
    /* A wait can outlast a recording, so those that began without lines are read again. */
    if (vm->slot->wants_lines && !vm->waits->wanted_lines)
        waits_note_lack(vm);
    vm->waits->wanted_lines = vm->slot->wants_lines;
}

size_t waits_bytes(const struct vm *vm)
{
    return vm->waits ? ARRAY_BYTES(&vm->waits->threads) + vm->waits->stack_bytes : 0;
}

/* NULL if nobody wants the VM's waits, or there is no room for another thread. */
static struct thread *thread_of(struct vm *vm, uint32_t tid)
{
    if (!vm->waits)
        return NULL;
    ARRAY_FOREACH (thread, &vm->waits->threads) {
        if (thread->tid == tid)
            return thread;
    }
    if (vm->waits->threads.count >= MAX_THREADS || !account_has_room(vm->payer->account, RESOURCE_NAME_BYTES))
        return NULL;
    ARRAY_PUSH(&vm->waits->threads, (struct thread){.tid = tid});
    return &vm->waits->threads.items[vm->waits->threads.count - 1];
}

static void set_stack(struct vm *vm, struct thread *thread, const struct sample *sample, bool is_runnable)
{
    struct sample_frame marker = waiting_for_cpu_frame();
    vm->waits->stack_bytes -= kept_sample_bytes(&thread->stack);
    kept_sample_set(&thread->stack, sample, is_runnable ? &marker : NULL);
    vm->waits->stack_bytes += kept_sample_bytes(&thread->stack);
}

static void keep(struct vm *vm, struct thread *thread, const struct sample *sample, uint64_t time_ns, bool is_runnable)
{
    set_stack(vm, thread, sample, is_runnable);
    thread->is_waiting = true;
    thread->seen_ns = thread->delivered_ns = thread->first_ns = time_ns;
}

static void deliver(struct engine *engine, struct vm *vm, struct sample sample, uint64_t start_ns, uint64_t end_ns)
{
    sample.time_ns = start_ns + engine->steady_offset_ns;
    sample.sources = vm->sources; /* a kept sample's may have been replaced */
    if (end_ns > start_ns)
        deliver_sample(engine, vm, &sample, MEASURE_WAIT_NS, start_ns, end_ns - start_ns);
}

static void deliver_until(struct engine *engine, struct vm *vm, struct thread *thread, uint64_t until_ns)
{
    deliver(engine, vm, thread->stack.sample, thread->delivered_ns, until_ns);
    thread->delivered_ns = later_of(thread->delivered_ns, until_ns);
}

void waits_begin(struct vm *vm, const struct sample *sample, const struct record_header *header)
{
    struct thread *thread = thread_of(vm, header->tid);
    if (thread)
        keep(vm, thread, sample, header->time_ns, header->cause == CAUSE_PREEMPTED);
}

void waits_end(struct engine *engine, struct vm *vm, const struct record_header *header)
{
    struct thread *thread = thread_of(vm, header->tid);
    uint64_t start_ns = header->time_ns - header->amount;
    bool has_stack = thread && thread->is_waiting && thread->seen_ns <= header->time_ns &&
                     (thread->seen_ns >= start_ns || !header->amount);
    if (has_stack) {
        deliver(engine, vm, thread->stack.sample, start_ns, header->amount ? thread->first_ns : start_ns);
        deliver_until(engine, vm, thread, header->time_ns);
    } else {
        struct sample lost = pipeline_lost(engine, vm);
        lost.track.tid = header->tid;
        lost.track.thread_name = thread ? thread->stack.sample.track.thread_name : NULL;
        deliver(engine, vm, lost, later_of(start_ns, thread ? thread->delivered_ns : 0), header->time_ns);
    }
    if (thread && thread->seen_ns <= header->time_ns) {
        thread->is_waiting = false;
        thread->seen_ns = header->time_ns;
    }
}

static void search(struct errand *errand)
{
    errand->engine->inspectors->find_waits(errand->engine, account_uid(errand->job.account), errand->vm->id);
}

static void end_search(struct engine *engine __attribute__((unused)), struct errand *errand __attribute__((unused)),
                       struct vm *vm)
{
    if (vm)
        vm->waits_job_ns = 0;
}

static void submit_search(struct engine *engine, struct vm *vm)
{
    vm->waits_job_ns = vm->waits_lack_ns;
    vm->waits_lack_ns = 0;
    struct errand errand = {.work = search, .finish = end_search};
    errand_submit_for(engine, xmemdup(&errand, sizeof errand), vm);
}

void waits_deliver(struct engine *engine, struct vm *vm, uint64_t until_ns)
{
    struct waits *waits = vm->waits;
    uint64_t without_stack = vm->slot->waits_without_stack, lost_ends = vm->slot->lost[MEASURE_WAIT_NS].count;
    bool may_have_ended = lost_ends != waits->lost_ends;
    if (may_have_ended || without_stack != waits->without_stack)
        waits_note_lack(vm);
    waits->without_stack = without_stack;
    waits->lost_ends = lost_ends;

    vm->slot->waits_delivered_ns = until_ns;
    if (vm->waits_lack_ns && !vm->waits_job_ns && !vm->is_ending)
        submit_search(engine, vm);
    for (size_t i = waits->threads.count; i-- > 0;) {
        struct thread *thread = &waits->threads.items[i];
        thread->is_waiting &= !may_have_ended;
        if (thread->is_waiting) {
            deliver_until(engine, vm, thread, until_ns);
        } else if (until_ns > thread->seen_ns + FORGET_THREAD_NS) {
            waits->stack_bytes -= kept_sample_bytes(&thread->stack);
            kept_sample_free(&thread->stack);
            ARRAY_REMOVE(&waits->threads, i);
        }
    }
}

/* Whether `found` has the methods of `kept`, and a pc for one that had none. */
static bool adds_lines(const struct sample *kept, const struct sample *found)
{
    bool adds = false;
    for (uint32_t i = 0; i < kept->frame_count || i < found->frame_count; i++) {
        const struct profile_frame *before = i < kept->frame_count ? kept->frames[i].frame : NULL;
        const struct profile_frame *now = i < found->frame_count ? found->frames[i].frame : NULL;
        if (!(before && before->kind == FRAME_SMALLTALK) && !(now && now->kind == FRAME_SMALLTALK))
            continue;
        if (!before || !now || strcmp(before->name, now->name) != 0)
            return false;
        adds |= now->bytecode_pc && !before->bytecode_pc;
    }
    return adds;
}

void waits_note_found(struct vm *vm, const struct sample *sample, uint64_t time_ns, bool is_runnable)
{
    struct thread *thread = thread_of(vm, sample->track.tid);
    if (thread && !thread->is_waiting && thread->seen_ns < time_ns)
        keep(vm, thread, sample, time_ns, is_runnable);
    else if (thread && thread->is_waiting && adds_lines(&thread->stack.sample, sample))
        set_stack(vm, thread, sample, is_runnable);
}
