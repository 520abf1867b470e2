/* Damages a small heap whose Processes wait for locks, before its reading and during it, and looks for deadlocks. */
#include "cog/heap/deadlocks.h"
#include "tests/fuzz/heap_damage.h"
#include "tests/unit/graph/made_heap.h"

#include <assert.h>

enum lock_class {
    SEMAPHORE = MADE_FIRST_FREE,
    MUTEX,
    MONITOR,
    DELAY,
    CLOSURE,
    CLASS_END,
};

enum {
    SPECIAL_SEMAPHORE_CLASS = 18,
    CONTEXT_SLOTS = 10,
    LOCK_SEMAPHORE = 0,
    LOCK_OWNER = 1,
    READINGS = 3,
    READING_STEPS = 600,
};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static u64 classes[CLASS_END], semaphore_critical, closure_ensure, own_block;

static u64 small_integer(u64 value)
{
    return value << 3 | 1;
}

static void push(u64 process, u64 code, u64 receiver)
{
    u64 context = made_object(COG_OLD_SPACE, CLASS_INDEX_CONTEXT, CONTEXT_SLOTS);
    made_store(context, CONTEXT_SENDER, *made_word(slot_address(process, PROCESS_SUSPENDED_CONTEXT)));
    made_store(context, CONTEXT_PC, small_integer(3 * WORD + 1));
    made_store(context, CONTEXT_PC + 1, small_integer(3));
    made_store(context, CONTEXT_METHOD, code);
    made_store(context, CONTEXT_RECEIVER, receiver);
    made_store(process, PROCESS_SUSPENDED_CONTEXT, context);
}

static u64 new_process(enum cog_space space, const char *name)
{
    u64 process = made_process(space, name);
    made_store(process, PROCESS_PRIORITY, small_integer(40));
    push(process, own_block, made.nil);
    return process;
}

static u64 new_semaphore(void)
{
    return made_object(COG_OLD_SPACE, SEMAPHORE, 3);
}

static u64 new_lock(enum lock_class class, u64 owner)
{
    u64 lock = made_object(COG_PAST_SPACE, class, 3);
    made_store(lock, LOCK_SEMAPHORE, new_semaphore());
    made_store(lock, LOCK_OWNER, owner);
    return lock;
}

/* The frames that `critical:` has in Cuis and Pharo, up to its own block. */
static void begin_critical(u64 process, u64 semaphore)
{
    u64 closure = made_object(COG_OLD_SPACE, CLASS_INDEX_FULL_CLOSURE, 5);
    u64 shared = made_object(COG_OLD_SPACE, MADE_ARRAY, 1);
    made_store(shared, 0, made.nil + TRUE_FROM_NIL);
    made_store(closure, 4, shared);
    push(process, semaphore_critical, semaphore);
    push(process, closure_ensure, closure);
    push(process, made_block(semaphore_critical), semaphore);
}

static void enqueue(u64 process, u64 semaphore)
{
    made_store(process, PROCESS_LIST, semaphore);
    if (*made_word(slot_address(semaphore, 0)) == made.nil)
        made_store(semaphore, 0, process);
}

static void await_semaphore(u64 process, u64 semaphore)
{
    begin_critical(process, semaphore);
    enqueue(process, semaphore);
}

static void await_lock(u64 process, u64 lock)
{
    enum lock_class class = header_class_index(*made_word(lock));
    u64 semaphore = *made_word(slot_address(lock, LOCK_SEMAPHORE));
    push(process, made_method(classes[class], class == MUTEX ? "critical:" : "wait"), lock);
    if (class == MUTEX)
        begin_critical(process, semaphore);
    enqueue(process, semaphore);
}

static void make_classes(void)
{
    classes[SEMAPHORE] = made_class(SEMAPHORE, "Semaphore", (const char *[]){"first", "last", "signals", NULL});
    classes[MUTEX] = made_class(MUTEX, "Mutex", (const char *[]){"semaphore", "owner", NULL});
    classes[MONITOR] = made_class(MONITOR, "Monitor", (const char *[]){"mutex", "ownerProcess", "nestingLevel", NULL});
    classes[DELAY] = made_class(DELAY, "Delay", (const char *[]){"delaySemaphore", NULL});
    classes[CLOSURE] = made_class(CLOSURE, "BlockClosure", (const char *[]){NULL});
    made_store(made.globals[COG_SPECIAL_OBJECTS], SPECIAL_SEMAPHORE_CLASS, classes[SEMAPHORE]);
    semaphore_critical = made_method(classes[SEMAPHORE], "critical:");
    closure_ensure = made_method(classes[CLOSURE], "ensure:");
    own_block = made_block(made_method(classes[DELAY], "example"));
}

/* A cycle of three over a Mutex, a Monitor and a Semaphore, one of two Mutexes, and two Processes that are in none. */
static void make_heap(void)
{
    made_heap_create();
    make_classes();
    u64 a = new_process(COG_OLD_SPACE, "a"), b = new_process(COG_PAST_SPACE, "b"), c = new_process(COG_OLD_SPACE, "c");
    u64 semaphore = new_semaphore();
    await_lock(a, new_lock(MONITOR, b));
    await_semaphore(b, semaphore);
    begin_critical(c, semaphore);
    push(c, own_block, made.nil);
    await_lock(c, new_lock(MUTEX, a));

    u64 d = new_process(COG_OLD_SPACE, "d"), e = new_process(COG_EDEN, "e");
    await_lock(d, new_lock(MUTEX, e));
    await_lock(e, new_lock(MUTEX, d));

    await_semaphore(new_process(COG_OLD_SPACE, "behind"), semaphore);
    await_lock(new_process(COG_OLD_SPACE, "sleeper"), new_lock(DELAY, made.nil));
}

/* Returns the number of deadlocked Processes. */
static size_t check(const struct cog_reading *reading)
{
    size_t members = 0;
    ARRAY_FOREACH (process, &reading->all) {
        assert(process->holder <= reading->all.count && process->locks.wait.kind < COG_WAIT_KIND_COUNT);
        members += process->is_deadlocked;
        const struct cog_process *member = process;
        for (size_t steps = 0; process->is_deadlocked && (!steps || member != process); steps++) {
            assert(steps < reading->all.count && member->is_deadlocked && member->holder);
            assert(cog_wait_needs_holder(member->locks.wait));
            member = &reading->all.items[member->holder - 1];
        }
    }
    return members;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    make_heap();
    size_t damage_count = heap_damage_plan(bytes, size), members = 0;
    made.steps_left = READING_STEPS;
    struct cog_target target;
    cog_build_target(made.reader.vm.build, 0, &target);
    struct cog_process_finder *finder = cog_process_finder_new();
    struct cog_processes *processes = cog_processes_new(&made.reader, finder, &target);
    struct cog_deadlock_search search = {0};
    processes->wants_locks = true;
    for (int reading = 0; reading < READINGS; reading++) {
        (reading ? cog_processes_refresh : cog_processes_read)(processes);
        ARRAY_FOREACH (process, &processes->last.all) {
            if (process->state == COG_RUNNING)
                cog_lock_holders_read_running(processes, process, (const char *[]){"Node>>run"}, 1);
        }
        cog_deadlock_search_judge(&search, processes);
        members = check(&processes->last);
    }
    assert(damage_count || (search.confirmed == 2 && members == 5));
    if (cog_processes_keep_fullest(processes))
        cog_deadlock_search_recount(&search, processes);
    check(&processes->last);
    cog_deadlock_search_clear(&search);
    cog_processes_free(processes);
    cog_process_finder_free(finder);
    return 0;
}
