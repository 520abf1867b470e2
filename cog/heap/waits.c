#include "cog/heap/waits.h"

#include "cog/heap/classes.h"
#include "cog/heap/variables.h"
#include "util/frame_names.h"

enum {
    SPECIAL_SEMAPHORE_CLASS = 18,
    FIRST_COPIED_VALUE = 3,
    MAX_CLOSURE_SLOTS = 8,
    MAX_SHARED_VARIABLES = 2,
    MAX_LOCK_FRAMES = 12, /* from a wait down to the method of the object that it is for */
    MAX_HOLDS = 1 << 18,
    MAX_KNOWN_SLOTS = 1 << 12,
};

enum variable {
    SEMAPHORE,
    OWNER,
    MUTEX,
    OWNER_PROCESS,
    NESTING_LEVEL,
    DELAY_SEMAPHORE,
    READ_SYNCH,
    ACCESS_PROTECT,
    MONITOR,
    READ_SEMAPHORE,
    WRITE_SEMAPHORE,
    VARIABLE_COUNT,
    NO_OWNER = VARIABLE_COUNT,
};

static const char *const variable_names[VARIABLE_COUNT] = {
    "semaphore", "owner",         "mutex",   "ownerProcess",  "nestingLevel",   "delaySemaphore",
    "readSynch", "accessProtect", "monitor", "readSemaphore", "writeSemaphore",
};

/* A method of `class` whose receiver has in `variable` what the Process waits for. Then it waits for the receiver. */
static const struct wrapper {
    const char *class;
    enum variable variable;
    enum cog_wait_kind kind;
    enum variable owner;
} wrappers[] = {
    {"Mutex>>", SEMAPHORE, COG_WAIT_MUTEX, OWNER},
    {"Monitor>>", MUTEX, COG_WAIT_MONITOR, OWNER_PROCESS},
    {"Delay>>", DELAY_SEMAPHORE, COG_WAIT_DELAY, NO_OWNER},
    {"SharedQueue>>", READ_SYNCH, COG_WAIT_SHARED_QUEUE, NO_OWNER},
    {"SharedQueue>>", ACCESS_PROTECT, COG_WAIT_SHARED_QUEUE, NO_OWNER},
    {"SharedQueue>>", MONITOR, COG_WAIT_SHARED_QUEUE, NO_OWNER},
    {"Socket>>", SEMAPHORE, COG_WAIT_SOCKET, NO_OWNER},
    {"Socket>>", READ_SEMAPHORE, COG_WAIT_SOCKET, NO_OWNER},
    {"Socket>>", WRITE_SEMAPHORE, COG_WAIT_SOCKET, NO_OWNER},
};

/* One Process's stack, while it is looked at. */
struct look {
    struct cog_wait_reader *reader;
    const struct cog_vm *vm;
    const struct cog_frames *stack;
    const struct cog_activation *activations;
    struct cog_eras eras;
    u64 nil, true_object;
    struct spur_object list; /* that it waits on, or none */
    struct cog_locks locks;
};

const char *cog_wait_kind_name(enum cog_wait_kind kind)
{
    static const char *const names[COG_WAIT_KIND_COUNT] = {NULL,    "Semaphore",   "Mutex", "Monitor",
                                                           "Delay", "SharedQueue", "Socket"};
    return kind < COG_WAIT_KIND_COUNT ? names[kind] : NULL;
}

void cog_wait_reader_forget_classes(struct cog_wait_reader *reader)
{
    ARRAY_FOREACH (key, &reader->learned)
        map_put(&reader->slots, *key, 0);
}

void cog_wait_reader_clear(struct cog_wait_reader *reader)
{
    map_free(&reader->slots);
    ARRAY_FREE(&reader->learned);
    ARRAY_FREE(&reader->holds);
}

static bool starts_with(const char *text, const char *start)
{
    return text && strncmp(text, start, strlen(start)) == 0;
}

/* Of a temporary variable that is no argument. A frame's values run downwards. */
static u64 temporary_at(struct cog_activation activation, u32 argument_count, u32 index)
{
    u64 first = cog_first_temporary_at(activation, argument_count);
    return activation.is_context ? first + index * WORD : first - index * WORD;
}

/* Empty past either end of the stack. */
static const char *name_at(const struct look *look, s64 at)
{
    return at >= 0 && at < look->stack->count && look->stack->frames[at].name ? look->stack->frames[at].name : "";
}

static const char *method_of(const char *name)
{
    return name + (starts_with(name, BLOCK_PREFIX) ? strlen(BLOCK_PREFIX) : 0);
}

static struct spur_object receiver_at(const struct look *look, u32 at)
{
    return spur_object_at(look->vm, cog_vm_word(look->vm, look->activations[at].receiver_at));
}

/* None if the object has no such variable. */
static struct spur_object variable_of(const struct look *look, struct spur_object object, enum variable variable)
{
    struct map *slots = &look->reader->slots;
    u32 class_index = header_class_index(object.header);
    u64 key = (u64)class_index * VARIABLE_COUNT + variable, known = map_get(slots, key);
    if (!known && object.oop && slots->count < MAX_KNOWN_SLOTS) {
        known = 2 + spur_find_variable(look->vm, spur_class_at(look->vm, class_index), variable_names[variable]);
        map_put(slots, key, known);
        ARRAY_PUSH(&look->reader->learned, key);
    }
    return known >= 2 ? spur_slot(look->vm, object, known - 2) : (struct spur_object){0};
}

static u64 lasting_place(struct look *look, u64 oop)
{
    if (look->locks.era != look->eras.young)
        look->locks.era = cog_era_of(&look->eras, oop);
    return cog_place_of(&look->eras, oop);
}

static void note_lock(struct look *look, enum cog_wait_kind kind, struct spur_object owner)
{
    look->locks.wait = (struct cog_wait){kind, .is_lock = true};
    look->locks.semaphore = 0;
    look->locks.owner = owner.oop && owner.oop != look->nil ? lasting_place(look, owner.oop) : 0;
}

static bool is_semaphore(const struct look *look, struct spur_object object)
{
    struct spur_object class = spur_special_object(look->vm, SPECIAL_SEMAPHORE_CLASS);
    /* A class's hash is its index. */
    return class.oop && class.oop != look->nil &&
           (header_hash(class.header) == header_class_index(object.header) ||
            spur_inherits_from(look->vm, spur_class_at(look->vm, header_class_index(object.header)), class));
}

/* The innermost frame alone. Returns the object that the Process waits for so far, or 0. */
static u64 read_innermost_wait(struct look *look)
{
    const char *method = method_of(name_at(look, 0));
    bool is_of_monitor = starts_with(method, "Monitor>>");
    /* In Squeak the waiters queue on the Mutex itself, and a Monitor is a Mutex. */
    if ((is_of_monitor || starts_with(method, "Mutex>>")) && receiver_at(look, 0).oop == look->list.oop) {
        bool is_monitor = variable_of(look, look->list, NESTING_LEVEL).oop;
        note_lock(look, is_monitor ? COG_WAIT_MONITOR : COG_WAIT_MUTEX, variable_of(look, look->list, OWNER));
        return look->list.oop;
    }
    if (!is_semaphore(look, look->list))
        return 0;
    /* It has left the Monitor, and waits for a signal on a Semaphore of its own. */
    if (is_of_monitor && variable_of(look, receiver_at(look, 0), MUTEX).oop != look->list.oop) {
        look->locks.wait.kind = COG_WAIT_MONITOR;
        return receiver_at(look, 0).oop;
    }
    look->locks.wait.kind = COG_WAIT_SEMAPHORE;
    look->locks.semaphore = cog_place_of(&look->eras, look->list.oop);
    /* A subclass may have a `wait` of its own between the two. */
    u32 at = strstr(method, ">>wait") && !starts_with(method, "Semaphore>>");
    look->locks.wait.is_lock =
        starts_with(method_of(name_at(look, at)), "Semaphore>>critical") && receiver_at(look, at).oop == look->list.oop;
    return look->list.oop;
}

static const struct wrapper *find_wrapper(const struct look *look, u32 at, u64 awaited)
{
    const char *method = method_of(name_at(look, at));
    for (const struct wrapper *wrapper = wrappers; wrapper < wrappers + COUNT_OF(wrappers); wrapper++) {
        if (starts_with(method, wrapper->class) &&
            variable_of(look, receiver_at(look, at), wrapper->variable).oop == awaited)
            return wrapper;
    }
    return NULL;
}

static bool handles_exception(const char *name)
{
    static const char *const classes[] = {"Exception>>", "Process>>", "Context>>", "ContextPart>>", "MethodContext>>"};
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        if (starts_with(method_of(name), classes[i]))
            return true;
    }
    return false;
}

/* A watchdog ends whatever its block waits for, but only once. It may be spent if an exception is being handled, or the
 * stack unwound, inside it. */
static void read_watchdog(struct look *look)
{
    bool may_be_spent = false;
    for (u32 at = 0; at < look->stack->count; at++) {
        may_be_spent |= handles_exception(name_at(look, at));
        if (starts_with(name_at(look, at), "BlockClosure>>valueWithin:")) {
            look->locks.wait.has_timeout |= !may_be_spent;
            look->locks.may_have_timeout = true;
            return;
        }
    }
}

static void read_wait(struct look *look)
{
    struct cog_locks *locks = &look->locks;
    u64 awaited = read_innermost_wait(look);
    bool has_timeout = false;
    for (u32 at = 0; awaited && at < MAX_LOCK_FRAMES && at < look->stack->count; at++) {
        has_timeout |= starts_with(method_of(name_at(look, at)), "DelayWaitTimeout>>") &&
                       variable_of(look, receiver_at(look, at), DELAY_SEMAPHORE).oop == look->list.oop;
        const struct wrapper *wrapper = find_wrapper(look, at, awaited);
        if (!wrapper)
            continue;
        awaited = receiver_at(look, at).oop;
        locks->wait.kind = wrapper->kind;
        if (wrapper->owner != NO_OWNER)
            note_lock(look, wrapper->kind, variable_of(look, receiver_at(look, at), wrapper->owner));
    }
    locks->wait.has_timeout = has_timeout;
    if (awaited && locks->wait.kind != COG_WAIT_DELAY)
        read_watchdog(look);
    if (locks->wait.is_lock && locks->semaphore)
        lasting_place(look, look->list.oop);
}

bool cog_frame_takes_semaphore(const char *name, const char *caller)
{
    return starts_with(name, "Semaphore>>critical") && !(caller && strcmp(caller, "Mutex>>critical:") == 0);
}

/* Unwinding sets the variable `complete` of `ensure:`, and may leave the frames there while it runs outer blocks. That
 * variable is the second in Pharo and the first elsewhere, and the other one is not true while the receiver runs. */
static bool is_unwound(const struct look *look, u32 ensure)
{
    for (u32 i = 0; i < 2; i++) {
        if (cog_vm_word(look->vm, temporary_at(look->activations[ensure], 1, i)) == look->true_object)
            return true;
    }
    return false;
}

/* The blocks of `critical:` share the variable `caught`, which says whether leaving will signal. */
static bool has_caught(const struct look *look, struct spur_object closure)
{
    for (u32 slot = FIRST_COPIED_VALUE; slot < MAX_CLOSURE_SLOTS; slot++) {
        struct spur_object shared = spur_slot(look->vm, closure, slot);
        bool is_shared =
            header_format(shared.header) == FORMAT_INDEXED && header_slots(shared.header) <= MAX_SHARED_VARIABLES;
        for (u32 i = 0; is_shared && i < MAX_SHARED_VARIABLES; i++) {
            if (spur_slot_word(look->vm, shared, i) == look->true_object)
                return true;
        }
    }
    return false;
}

/* The frame that frames[at] called. A primitive that activates a block has a frame if it failed at first. */
static s64 callee_of(const struct look *look, s64 at)
{
    const char *name = name_at(look, at - 1);
    return at - 1 - (starts_with(name, "BlockClosure>>value") || starts_with(name, "FullBlockClosure>>value"));
}

static bool runs_critical_section(const char *name)
{
    const char *selector = strstr(name, ">>");
    return starts_with(name, BLOCK_PREFIX) ||
           (selector && (strcmp(selector, ">>value") == 0 || strcmp(selector, ">>on:do:") == 0));
}

enum holding {
    HOLDS_NOT,
    MAY_HOLD,
    HOLDS,
};

/* For a frame of `Semaphore>>critical:` or one of its kin. All of them give the Semaphore back through `ensure:`. */
static enum holding judge_hold(const struct look *look, s64 at)
{
    const char *method = name_at(look, at);
    bool awaits_it = look->list.oop == receiver_at(look, at).oop;
    s64 ensure = at - 1, body = callee_of(look, ensure);
    if (strcmp(name_at(look, ensure), "BlockClosure>>ensure:") != 0) {
        bool only_passes_on = at > 0 && strcmp(method, "Semaphore>>critical:") != 0;
        return only_passes_on || awaits_it ? HOLDS_NOT : MAY_HOLD;
    }
    if (is_unwound(look, ensure))
        return look->list.oop ? HOLDS_NOT : MAY_HOLD;
    if (!starts_with(name_at(look, body), BLOCK_PREFIX))
        return MAY_HOLD;
    /* Squeak waits before `ensure:`, and the others in a block of their own. */
    if (strcmp(method_of(name_at(look, body)), method) != 0)
        return HOLDS;
    if (!runs_critical_section(name_at(look, callee_of(look, body))))
        return awaits_it ? HOLDS_NOT : MAY_HOLD;
    return has_caught(look, receiver_at(look, ensure)) ? HOLDS : HOLDS_NOT;
}

static void read_holds(struct look *look)
{
    struct cog_locks *locks = &look->locks;
    locks->first_hold = look->reader->holds.count;
    locks->knows_holds = look->stack->stack.end == COG_END_COMPLETE;
    for (u32 at = 0; at < look->stack->count; at++) {
        if (!cog_frame_takes_semaphore(name_at(look, at), name_at(look, at + 1)))
            continue;
        enum holding holding = judge_hold(look, at);
        if (holding == HOLDS_NOT)
            continue;
        if (look->reader->holds.count == MAX_HOLDS) {
            locks->knows_holds = false;
            return;
        }
        struct cog_hold hold = {lasting_place(look, receiver_at(look, at).oop), holding == HOLDS};
        ARRAY_PUSH(&look->reader->holds, hold);
        locks->hold_count++;
        locks->holds_hash = hash_word(hash_word(locks->holds_hash, hold.semaphore), holding);
    }
}

u64 cog_standing(const struct cog_eras *eras, u64 list, u64 context)
{
    return hash_word(cog_place_of(eras, list), cog_place_of(eras, context));
}

u64 cog_standing_of(const struct cog_vm *vm, const struct cog_eras *eras, struct spur_object process)
{
    return cog_standing(eras, spur_slot_word(vm, process, PROCESS_LIST),
                        spur_slot_word(vm, process, PROCESS_SUSPENDED_CONTEXT));
}

struct cog_locks cog_locks_read(struct cog_wait_reader *reader, const struct cog_epoch *epoch, bool is_waiting,
                                struct spur_object process, const struct cog_frames *stack,
                                const struct cog_activation *activations)
{
    const struct cog_vm *vm = reader->vm;
    struct look look = {reader,
                        vm,
                        stack,
                        activations,
                        cog_epoch_eras(epoch, cog_vm_global(vm, COG_OLD_SPACE_START)),
                        .nil = cog_vm_global(vm, COG_NIL)};
    look.true_object = look.nil + TRUE_FROM_NIL;
    reader->learned.count = 0;
    /* A full collection frees class indices for other classes. */
    if (reader->slots_era != look.eras.old)
        map_free(&reader->slots);
    reader->slots_era = look.eras.old;
    look.locks.standing = cog_standing_of(vm, &look.eras, process);
    look.locks.stands_in_old_space =
        spur_slot_word(vm, process, PROCESS_LIST) >= look.eras.old_space_start &&
        spur_slot_word(vm, process, PROCESS_SUSPENDED_CONTEXT) >= look.eras.old_space_start;
    look.list = is_waiting ? spur_slot(vm, process, PROCESS_LIST) : look.list;
    if (look.list.oop && stack->count)
        read_wait(&look);
    read_holds(&look);
    return look.locks;
}

void cog_locks_keep_common(struct cog_locks *locks, const struct cog_locks *earlier)
{
    if (locks->standing != earlier->standing || locks->owner != earlier->owner)
        locks->owner = locks->semaphore = 0;
    if (locks->holds_hash != earlier->holds_hash) {
        locks->knows_holds = false;
        locks->hold_count = 0;
    }
}
