/* Alloc mode: a thread for each recorded VM, which places its watchpoints.
 *
 * Eden is filled from one end to the other, so the allocation that first writes a word chosen at random is a fair
 * sample of bytes. One watch is drawn from all of eden. Two are drawn from just ahead of the allocation pointer, so
 * that a VM that allocates slowly gives samples too; a hit's weight makes up for that. All are drawn again at fixed
 * times.
 *
 * Objects made in old space are counted one by one, at the write to the count of its free bytes. Tenuring writes that
 * count for every object, so this watch switches itself off after a few hits, until the next tick. */
#include "cog/counters.h"
#include "daemon/engine/internal.h"
#include "daemon/sample/watchpoint.h"

#include <errno.h>

enum {
    TICK_US = 1000,
    IDLE_TICK_US = 10000,
    TICKS_FOR_A_DRAW = 4,
    OLD_HITS_FOR_A_TICK = 16,
    MIN_WIDTH = 4096,
};

struct watcher {
    struct engine *engine;
    struct vm *vm; /* it stays until `has_watcher` is cleared */
    struct cog_vm cog;
    struct allocation_watches *watches;
    uint32_t tid;
    int eden_fds[EDEN_WATCHES], old_fd;
    uint64_t random, old_hits_allowed, old_cycle;
    uint64_t drawn_position, usual_bytes; /* between two draws */
    struct counter_reading unwatched;
};

static uint64_t global(const struct watcher *watcher, enum cog_global name)
{
    return cog_vm_global(&watcher->cog, name);
}

static uint64_t cycle_now(const struct watcher *watcher)
{
    return eden_cycle(global(watcher, COG_SCAVENGES), global(watcher, COG_FULL_GCS));
}

static void count_as_lost(const struct watcher *watcher, int64_t bytes)
{
    struct losses *lost = &watcher->vm->slot->lost[MEASURE_BYTES];
    if (bytes > 0) {
        __atomic_fetch_add(&lost->amount, bytes, __ATOMIC_RELAXED);
        __atomic_fetch_add(&lost->count, 1, __ATOMIC_RELAXED);
    }
}

static void close_watches(struct watcher *watcher)
{
    for (size_t i = 0; i < EDEN_WATCHES; i++) {
        close_at_scope_end(&watcher->eden_fds[i]);
        watcher->eden_fds[i] = -1;
    }
    close_at_scope_end(&watcher->old_fd);
    watcher->old_fd = -1;
    watcher->tid = 0;
}

static bool open_watches(struct watcher *watcher)
{
    uint32_t tid = watcher->vm->slot->smalltalk_tid;
    uint64_t start = global(watcher, COG_EDEN_START), size = global(watcher, COG_EDEN_THRESHOLD) - start;
    if (tid == watcher->tid && start == watcher->watches->eden_start)
        return true;
    close_watches(watcher);
    if (!start || size < MIN_WIDTH || size > UINT32_MAX || !global(watcher, COG_C_STACK_POINTER))
        return false;
    *watcher->watches = (struct allocation_watches){
        .eden_start = start,
        .eden_size = size & ~(WORD - 1),
        .free_start_address = cog_vm_address(&watcher->cog, COG_EDEN_END),
        .free_old_address = cog_vm_address(&watcher->cog, COG_FREE_OLD_BYTES),
    };
    watcher->old_hits_allowed = watcher->drawn_position = 0;
    int program = sampler_watchpoint_program(watcher->engine->sampler);
    bool are_open = (watcher->old_fd = watchpoint_open(tid, watcher->watches->free_old_address, program)) >= 0;
    for (size_t i = 0; are_open && i < EDEN_WATCHES; i++)
        are_open = (watcher->eden_fds[i] = watchpoint_open(tid, start, program)) >= 0;
    watcher->tid = are_open ? tid : 0;
    return are_open;
}

static void draw(struct watcher *watcher, size_t index, uint64_t width)
{
    struct allocation_watches *watches = watcher->watches;
    uint64_t size = watches->eden_size, cycle = cycle_now(watcher);
    uint64_t used = global(watcher, COG_EDEN_END) - watches->eden_start, from = used < size ? used : 0;
    width = width > size ? size : width < MIN_WIDTH ? MIN_WIDTH : width & ~(WORD - 1);
    watcher->random = hash_word(watcher->random, index + 1);
    uint64_t offset = (from + watcher->random % width) % size & ~(WORD - 1);
    watches->eden[index] = (struct eden_watch){watches->eden_start + offset, from, width, offset < used ? cycle : 0};
    watchpoint_move(watcher->eden_fds[index], watches->eden[index].address);
}

/* Returns whether the VM has allocated since the last time. */
static bool draw_all(struct watcher *watcher)
{
    uint64_t size = watcher->watches->eden_size;
    uint64_t position = cycle_now(watcher) * size + global(watcher, COG_EDEN_END);
    if (position == watcher->drawn_position)
        return false;
    uint64_t bytes = position - watcher->drawn_position < size ? position - watcher->drawn_position : size;
    watcher->drawn_position = position;
    watcher->usual_bytes = bytes > watcher->usual_bytes ? bytes : (3 * watcher->usual_bytes + bytes) / 4;
    draw(watcher, 0, size);
    draw(watcher, 1, 8 * watcher->usual_bytes);
    draw(watcher, 2, watcher->usual_bytes);
    return true;
}

/* What went to old space while its watch was off. The VM counts from the last collection on. */
static int64_t missed_old_bytes(const struct watcher *watcher, int64_t free_bytes)
{
    if (cycle_now(watcher) == watcher->old_cycle)
        return watcher->watches->free_old_bytes - free_bytes;
    uint64_t used = global(watcher, COG_OLD_BYTES) - global(watcher, COG_SEGMENT_COUNT) * 2 * WORD - free_bytes;
    return (int64_t)(used - global(watcher, COG_OLD_USE_AT_SCAVENGE));
}

/* Returns whether the watch has had hits. */
static bool renew_old_watch(struct watcher *watcher)
{
    struct allocation_watches *watches = watcher->watches;
    uint64_t hits = __atomic_load_n(&watches->old_hits, __ATOMIC_RELAXED);
    uint64_t left = watcher->old_hits_allowed > hits ? watcher->old_hits_allowed - hits : 0;
    if (left == OLD_HITS_FOR_A_TICK)
        return false;
    if (global(watcher, COG_GC_MODE))
        return true;
    if (left == 0) {
        /* Some kernels (6.18) never start an event again once it has reached its limit. */
        if (hits) {
            close_at_scope_end(&watcher->old_fd);
            watcher->old_fd = watchpoint_open(watcher->tid, watches->free_old_address,
                                              sampler_watchpoint_program(watcher->engine->sampler));
        }
        int64_t free_bytes = (int64_t)global(watcher, COG_FREE_OLD_BYTES);
        count_as_lost(watcher, hits ? missed_old_bytes(watcher, free_bytes) : 0);
        watches->free_old_bytes = free_bytes;
    }
    watcher->old_cycle = cycle_now(watcher);
    watcher->old_hits_allowed = hits + OLD_HITS_FOR_A_TICK;
    watchpoint_allow(watcher->old_fd, OLD_HITS_FOR_A_TICK - left);
    return true;
}

/* A debugger may hold the registers, or the VM may not have started. Its own count says how much goes unseen. */
static void count_unwatched(struct watcher *watcher)
{
    struct counter_reading before = watcher->unwatched;
    struct cog_last_collection last;
    if (cog_counters_read(&watcher->cog, &watcher->unwatched, &last) && reading_has(&before, COUNTER_ALLOCATED))
        count_as_lost(watcher,
                      (int64_t)(watcher->unwatched.values[COUNTER_ALLOCATED] - before.values[COUNTER_ALLOCATED]));
}

static void watch_while_wanted(struct watcher *watcher)
{
    const struct vm *vm = watcher->vm;
    for (uint32_t tick = 0, quiet_ticks = 0; __atomic_load_n(&vm->wants_allocations, __ATOMIC_RELAXED); tick++) {
        bool is_due = tick % TICKS_FOR_A_DRAW == 0 || quiet_ticks > TICKS_FOR_A_DRAW;
        if (is_due && !open_watches(watcher))
            count_unwatched(watcher);
        bool is_active = watcher->tid && renew_old_watch(watcher);
        is_active |= watcher->tid && is_due && draw_all(watcher);
        quiet_ticks = is_active ? 0 : quiet_ticks + 1;
        usleep(quiet_ticks > TICKS_FOR_A_DRAW && vm->slot->has_started ? IDLE_TICK_US : TICK_US);
    }
}

static void *run_watcher(void *context)
{
    AUTO_FREE struct watcher *watcher = context;
    pthread_setname_np(pthread_self(), "st-spy-alloc");
    for (bool is_wanted = true; is_wanted;) {
        watch_while_wanted(watcher);
        close_watches(watcher);
        pthread_mutex_lock(&watcher->engine->lock);
        is_wanted = watcher->vm->has_watcher = watcher->vm->wants_allocations;
        loop_wake(watcher->engine);
        pthread_mutex_unlock(&watcher->engine->lock);
    }
    return NULL;
}

int allocations_prepare(struct engine *engine, struct error *error)
{
    if (!watchpoints_work())
        return error_set(error, -ENOTSUP,
                         "alloc mode needs the processor's watchpoints, and this machine gives none; "
                         "use 'st-spyctl heap --growth' instead");
    return sampler_load_extra(engine->sampler, SAMPLER_ALLOCATIONS, error);
}

void allocations_follow(struct engine *engine, struct vm *vm, bool is_wanted)
{
    __atomic_store_n(&vm->wants_allocations, is_wanted, __ATOMIC_RELAXED);
    if (!is_wanted || vm->has_watcher || vm->info.status != VM_SAMPLED)
        return;
    struct watcher *watcher = xcalloc(1, sizeof *watcher);
    *watcher = (struct watcher){
        .engine = engine,
        .vm = vm,
        .cog = {&vm->binary->vm_facts->build, vm->bias, &vm->process->memory},
        .watches = &vm->slot->watches,
        .eden_fds = {-1, -1, -1},
        .old_fd = -1,
        .random = monotonic_ns(),
    };
    pthread_t thread;
    vm->has_watcher = pthread_create(&thread, NULL, run_watcher, watcher) == 0;
    if (vm->has_watcher) {
        pthread_detach(thread);
    } else {
        log_warning("cannot start a thread, so the allocations of pid %u are not recorded", vm->info.pid);
        free(watcher);
    }
}
