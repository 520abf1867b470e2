/* Makes the record that the kernel side would, from a thread's saved registers, and finishes it like any other. */
#include "daemon/inspect/off_cpu.h"

#include "cog/heap/page_cache.h"
#include "cog/walker.h"

#include <errno.h>

enum {
    MAX_ATTEMPTS = 4,
    MAX_STACK_BYTES = 512 * 1024,
    MAX_FINDS = 1024, /* threads that one search for waits reads: as many as the loop keeps waits for */
};

struct capture {
    struct inspection *inspection;
    struct cog_page_cache *cache;
    struct cog_walker *walker; /* NULL unless this thread runs Smalltalk */
    struct thread_state state;
    struct record_header header;
    struct cog_frames no_smalltalk;
    const struct cog_frames *smalltalk;
    struct native_header native;
    u8 stack[MAX_STACK_BYTES];
};

/* Up to where the VM says that the sample's C frames end, or else up to the first page that is not there. */
static void copy_c_stack(struct capture *capture)
{
    struct cog_memory *memory = &capture->inspection->memory;
    u64 sp = capture->state.registers.value[REG_SP], end = capture->smalltalk->stack.native_end;
    u64 wanted = end - sp < MAX_STACK_BYTES ? end - sp : NATIVE_INNER_BYTES, size = 0;
    for (u64 part; size < wanted; size += part) {
        part = MEMORY_PAGE_SIZE - (sp + size) % MEMORY_PAGE_SIZE;
        part = part < wanted - size ? part : wanted - size;
        if (!memory->read(memory, capture->stack + size, part, sp + size))
            break;
    }
    capture->native = (struct native_header){.registers = capture->state.registers, .inner_size = size};
    if (end > sp + size && memory->read(memory, capture->stack + size, NATIVE_OUTER_BYTES, end - NATIVE_OUTER_BYTES)) {
        capture->native.outer_start = end - NATIVE_OUTER_BYTES;
        capture->native.outer_size = NATIVE_OUTER_BYTES;
    }
}

static int read_state(const struct capture *capture, struct thread_state *state)
{
    const struct inspection *inspection = capture->inspection;
    int status =
        sampler_read_thread(engine_sampler(inspection->engine), inspection->vm.info.pid, capture->header.tid, state);
    return status == 0 && state->is_on_cpu ? -EAGAIN : status;
}

/* A thread that sleeps for a millisecond at a time is caught by a later attempt, which has the names already. */
static int take(struct capture *capture)
{
    const struct cog_vm *vm = &capture->inspection->reader.vm;
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        struct cog_epoch before = cog_epoch_read(vm);
        int status = read_state(capture, &capture->state);
        if (status < 0)
            return status;
        capture->header.time_ns = monotonic_ns();
        cog_page_cache_empty(capture->cache);
        capture->smalltalk =
            capture->walker ? cog_walker_sample(capture->walker, &capture->state.registers) : &capture->no_smalltalk;
        copy_c_stack(capture);

        struct thread_state later;
        status = read_state(capture, &later);
        if (status < 0 || later.switches == capture->state.switches)
            return status;
        struct cog_epoch after = cog_epoch_read(vm);
        if (capture->walker && (!cog_epoch_keeps_code(&before, &after) || cog_epoch_is_collecting(&after)))
            cog_walker_forget_names(capture->walker);
    }
    return -EAGAIN;
}

static struct ring_record record_of(struct capture *capture)
{
    const struct cog_stack *walked = &capture->smalltalk->stack;
    u64 pc = capture->header.pc = capture->state.registers.value[REG_PC];
    bool has_native = pc < walked->code_start || pc >= walked->code_end;
    capture->header.flags = RECORD_HAS_USER_STATE | (has_native ? RECORD_HAS_NATIVE : 0);
    capture->header.kernel_frames = capture->state.kernel_frame_count;
    return (struct ring_record){
        .header = &capture->header,
        .stack = walked,
        .kernel_frames = capture->state.kernel_frames,
        .native = has_native ? &capture->native : NULL,
        .inner_stack = capture->stack,
        .outer_stack = capture->stack + capture->native.inner_size,
    };
}

/* Without a callback, the stack becomes that of the thread's wait. */
static int finish(struct capture *capture, sample_callback *callback, void *context)
{
    const struct inspection *inspection = capture->inspection;
    struct thread_snapshot snapshot = {record_of(capture), capture->smalltalk, capture->state.kernel_state == 0};
    return callback ? engine_name_snapshot(inspection->engine, &inspection->vm, &snapshot, callback, context)
                    : engine_note_wait(inspection->engine, &inspection->vm, &snapshot);
}

int off_cpu_sample(struct inspection *inspection, uint32_t tid, enum frame_detail details, sample_callback *callback,
                   void *context)
{
    /* Not cleared whole, so that the unused part of the stack's copy costs nothing. */
    AUTO_FREE struct capture *capture = xreallocarray(NULL, 1, sizeof *capture);
    AUTO_FREE struct cog_page_cache *cache = cog_page_cache_new(&inspection->memory);
    memset(capture, 0, offsetof(struct capture, stack));
    capture->inspection = inspection;
    capture->cache = cache;
    capture->header = (struct record_header){.tid = tid, .cpu = PROFILE_NO_CPU};
    if (inspection->vm.info.status == VM_SAMPLED && tid == inspection->vm.smalltalk_tid)
        capture->walker =
            cog_walker_new(&inspection->vm.target, inspection->reader.vm.build->fp_ranges, &cache->memory);
    if (capture->walker)
        cog_walker_want_lines(capture->walker, details & DETAIL_LINE);
    task_read_thread_name(inspection->vm.handle->task, tid, capture->header.thread_name, THREAD_NAME_SIZE);

    int status = take(capture);
    status = status < 0 ? status : finish(capture, callback, context);
    cog_walker_free(capture->walker);
    return status;
}

struct search {
    struct inspection inspection;
    uint32_t left;
};

static void find_wait(void *context, uint32_t tid)
{
    struct search *search = context;
    if (search->left > 0) {
        search->left--;
        off_cpu_sample(&search->inspection, tid, search->inspection.vm.details, NULL, NULL);
    }
}

void off_cpu_find_waits(struct engine *engine, uint32_t payer, const char *vm_id)
{
    struct search search = {.left = MAX_FINDS};
    if (inspection_open(&search.inspection, engine, (struct asker){ALL_USERS, payer}, vm_id, NULL) == 0)
        task_visit_threads(search.inspection.vm.handle->task, find_wait, &search);
    inspection_close(&search.inspection);
}
