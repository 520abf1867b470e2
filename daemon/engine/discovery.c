/* Decides which processes to examine, and acts on what the examinations find. */
#include "daemon/engine/internal.h"

#include "daemon/discover/examine.h"

#include <errno.h>

enum {
    MAX_VERDICTS = 32768,
    MAX_NEW_FILES = 64, /* of one process, for one examination */
    EXEC_WAIT_MS = 100,
};

enum verdict {
    NO_VERDICT,
    PLAIN_FILE,
    VM_FILE,
};

struct examination_errand {
    struct errand errand;
    struct examination *examination; /* the loop's */
    uint32_t pid;
    bool may_pass_on; /* if the job finds that another user pays, it is submitted again on their account */

    bool is_passed_on, is_described;
    bool has_left_memory; /* the known VM has, by an exec */
    int status;
    struct task *task;
    struct task_findings findings;
    struct vm_info info;
    struct stat executable;
};

static int describe(struct examination_errand *own)
{
    struct task *task = own->task;
    int status = task_open_memory(task) ?: task_describe(task, &own->info);
    for (int waited = 0; status == -EAGAIN && waited < EXEC_WAIT_MS; waited++) {
        usleep(1000);
        status = task_describe(task, &own->info);
    }
    /* Without this, which a user's FUSE mount refuses, the executable's later runs are only found less quickly. */
    task_stat_executable(task, &own->executable);
    return status;
}

/* Returns a negative errno if the process cannot be reached. */
static int examine_threads(struct examination_errand *own)
{
    struct catalog *catalog = own->errand.engine->catalog;
    struct task *task = own->task;
    own->status = examine_task(catalog, task, &own->findings);
    if (own->status != -ESRCH)
        return 0;
    int status = task_move_to_live_thread(task) ?: task_read_users(task, &task->users);
    if (status == 0)
        own->status = examine_task(catalog, task, &own->findings);
    return status == -EALREADY ? 0 : status;
}

static void examine(struct errand *errand)
{
    struct examination_errand *own = (struct examination_errand *)errand;
    struct task_findings *findings = &own->findings;
    int status = (own->task = task_open(own->pid)) ? 0 : -errno;
    own->is_passed_on = own->task && own->may_pass_on && own->task->users.payer != account_uid(errand->job.account);
    if (status == 0 && !own->is_passed_on)
        status = examine_threads(own);
    if (findings->space && !errand->vm) {
        status = describe(own);
        own->is_described = status == 0;
    }
    own->has_left_memory = errand->vm && task_memory_is_gone(errand->vm->task, errand->vm->code_address);
    own->status = status ?: own->status;
    if (status < 0 && status != -ESRCH && status != -ENOENT)
        catalog_describe_failure(errand->engine->catalog, status, NULL, &findings->failure);
    binary_release(findings->known_vm);
    errand->wakes_loop = findings->space || errand->vm || own->is_passed_on;
}

static void take_findings(struct engine *engine, struct errand *errand, struct vm *vm);

/* Who pays is known only once the process's files in /proc have been read, which the loop must not wait for. */
static void submit(struct engine *engine, struct examination *examination, struct account *payer)
{
    struct vm *vm = map_get_pointer(&engine->vm_by_pid, examination->pid);
    struct examination_errand *own = xcalloc(1, sizeof *own);
    own->errand = (struct errand){.job.is_urgent = examination->is_urgent, .work = examine, .finish = take_findings};
    own->examination = examination;
    own->pid = examination->pid;
    own->may_pass_on = !vm && !payer;
    own->findings.known_vm = vm ? binary_hold(address_space_vm(vm->space)->binary) : NULL;
    if (vm)
        errand_submit_for(engine, &own->errand, vm);
    else
        errand_submit(engine, &own->errand, payer ?: examination->user->account);
}

void examination_begin(struct engine *engine, struct examination *examination)
{
    examination->wanted_ns = monotonic_ns();
    TAILQ_INSERT_TAIL(&examination->user->examinations, examination, link);
    submit(engine, examination, NULL);
}

/* NULL if the process is gone, or its user has too many examinations waiting. A later sweep makes up for those. */
static struct examination *request(struct engine *engine, uint32_t pid, bool is_urgent)
{
    uint32_t uid;
    struct examination *examination = map_get_pointer(&engine->examinations, pid);
    if (engine->is_stopping || !proc_read_effective_uid(pid, &uid))
        return NULL;
    /* An examination that is stuck in one user's queue must not hide another user's later process with that pid. */
    struct engine_user *user = users_find(engine, uid);
    if (examination && examination->user == user) {
        examination->is_urgent |= is_urgent;
        if (examination->retry_ns) {
            postponed_remove(examination);
            examination_begin(engine, examination);
        } else {
            examination->again_ns = examination->again_ns ?: monotonic_ns();
        }
        return examination;
    }
    if (!account_has_room(user->account, RESOURCE_EXAMINATIONS)) {
        engine->needs_sweep = true;
        return NULL;
    }

    examination = xcalloc(1, sizeof *examination);
    *examination = (struct examination){.pid = pid,
                                        .user = user,
                                        .charge = {user->account, RESOURCE_EXAMINATIONS, 0},
                                        .first_wanted = {monotonic_ns(), proc_cpu_ns(pid)},
                                        .unknown_since_ns = engine->all_known_ns,
                                        .owner = uid,
                                        .is_urgent = is_urgent};
    charge_set(&examination->charge, 1);
    map_put_pointer(&engine->examinations, pid, examination);
    examination_begin(engine, examination);
    return examination;
}

void discovery_request(struct engine *engine, uint32_t pid)
{
    request(engine, pid, false);
}

bool discovery_is_behind(const struct engine_user *user, uint64_t time_ns)
{
    const struct examination *examination;
    TAILQ_FOREACH(examination, &user->examinations, link)
    {
        if (examination->wanted_ns < time_ns)
            return true;
    }
    return false;
}

static void on_code_event(void *context, const struct code_event *event)
{
    struct engine *engine = context;
    struct vm *vm = map_get_pointer(&engine->vm_by_pid, event->pid);
    enum verdict verdict = event->inode ? map_get(&engine->verdicts, event->file_key) : PLAIN_FILE;

    if (event->parent_pid) {
        if (!map_get(&engine->vm_by_pid, event->parent_pid))
            return;
    } else if (vm) {
        if (event->time_ns < vm->space->taken_ns)
            return;
        vm->stale_ns = vm->stale_ns && vm->stale_ns < event->time_ns ? vm->stale_ns : event->time_ns;
        vm->last_mapping_ns = later_of(vm->last_mapping_ns, event->time_ns);
    } else if (verdict == PLAIN_FILE) {
        return;
    } else if (verdict == NO_VERDICT) {
        struct examination *examination = request(engine, event->pid, false);
        if (examination && examination->new_files.count < MAX_NEW_FILES)
            ARRAY_PUSH(&examination->new_files, *event);
        return;
    }
    /* A VM may be short-lived, and must not wait behind a host's worth of other programs. */
    request(engine, event->pid, true);
}

void discovery_read_feed(struct engine *engine)
{
    if (!engine->needs_sweep)
        engine->all_known_ns = engine->feed_read_ns;
    engine->feed_read_ns = monotonic_ns();
    engine->needs_sweep |= !code_feed_read(engine->feed, on_code_event, engine);
}

static void request_in_sweep(void *engine, uint32_t pid)
{
    request(engine, pid, false);
}

void discovery_sweep(struct engine *engine)
{
    engine->needs_sweep = false;
    engine->swept_ns = monotonic_ns();
    if (proc_visit_pids(request_in_sweep, engine) < 0)
        engine->needs_sweep = true;
}

/* The code feed and stat() name files differently on some file systems, so they are matched by where they are mapped.
 * A user could swap one file for another at that address, and so hide a VM's file from everyone. Some kernels give the
 * code feed and /proc different devices for a file in a container, so only root's processes need not match in that. */
static bool is_same_file(const struct plain_file *plain, const struct code_event *file, const struct task *task)
{
    return plain->start == file->start && plain->inode == file->inode &&
           (plain->device == file->device || task->users.payer == 0);
}

static void learn_verdicts(struct engine *engine, const struct examination_errand *own)
{
    const struct mapping *vm_code = own->findings.space ? address_space_vm(own->findings.space) : NULL;
    if (engine->verdicts.count >= MAX_VERDICTS)
        map_free(&engine->verdicts);
    ARRAY_FOREACH (file, &own->examination->new_files) {
        if (vm_code && vm_code->start == file->start)
            map_put(&engine->verdicts, file->file_key, VM_FILE);
        ARRAY_FOREACH (plain, &own->findings.plain_files) {
            if (is_same_file(plain, file, own->task))
                map_put(&engine->verdicts, file->file_key, PLAIN_FILE);
        }
    }
}

static bool is_still_running(const struct engine *engine, const struct vm *vm, const struct examination_errand *own)
{
    const struct vm_handle *handle = vm->handle;
    const struct address_space *space = own->findings.space;
    const struct mapping *code = space ? address_space_find(space, handle->code_address) : NULL;
    return code && code->binary && is_same_inode(&code->binary->source.file, &handle->binary->source.file) &&
           code->bias == handle->cog.bias && !own->has_left_memory && !task_has_exited(handle->task) &&
           sampler_knows_pid(engine->sampler, vm->info.pid);
}

static void note_debug_file_failure(struct vm *vm, const struct task_findings *findings)
{
    free(vm->debug_file_failure);
    vm->debug_file_failure = findings->is_failure_of_vm_file ? xstrdup(findings->failure.message) : NULL;
    vm_judge(vm);
}

/* All the CPU time of a new process counts, since the loop itself may have been held up. Of an older one, which may
 * have been another program before, only what came after the news of it. */
static struct cpu_mark untimed_since(const struct engine *engine, const struct examination_errand *own)
{
    uint64_t tick_ns = NS_PER_S / sysconf(_SC_CLK_TCK);
    uint64_t started_ns = own->info.started_ns - engine->steady_offset_ns;
    const struct examination *examination = own->examination;
    bool is_new =
        started_ns + tick_ns > examination->unknown_since_ns && started_ns < examination->first_wanted.time_ns;
    return is_new ? (struct cpu_mark){started_ns, 0} : examination->first_wanted;
}

/* Takes the space. Returns whether the process has to be examined again at once. */
static bool apply(struct engine *engine, struct examination_errand *own, struct vm *vm)
{
    struct task_findings *findings = &own->findings;
    struct address_space *space = findings->space;
    engine->needs_step |= vm || space;
    if (vm && own->status < 0) {
        vm->stale_ns = 0;
    } else if (vm && is_still_running(engine, vm, own)) {
        vm_replace_space(engine, vm, space);
        note_debug_file_failure(vm, findings);
    } else if (own->is_described) {
        struct executable_key key = {own->executable.st_ino, own->executable.st_size, own->task->users.real};
        sampler_always_ring_for(engine->sampler, key);
        vm = vm_start(engine, own->task, &own->info, space, untimed_since(engine, own), &findings->failure);
        if (vm)
            note_debug_file_failure(vm, findings);
        /* A new VM is examined again: the first time left out its libraries, and it may have changed since. */
        return vm != NULL;
    } else {
        if (vm)
            vm_stop(engine, vm);
        address_space_free(space);
        /* A VM may have become another one. */
        if (own->errand.vm) {
            own->examination->first_wanted = (struct cpu_mark){monotonic_ns(), proc_cpu_ns(own->pid)};
            own->examination->unknown_since_ns = monotonic_ns();
        }
        return own->errand.vm && space;
    }
    return false;
}

void examination_free(struct engine *engine, struct examination *examination)
{
    if (map_get_pointer(&engine->examinations, examination->pid) == examination)
        map_put_pointer(&engine->examinations, examination->pid, NULL);
    charge_set(&examination->charge, 0);
    ARRAY_FREE(&examination->new_files);
    free(examination->failure);
    free(examination);
}

static void end(struct engine *engine, struct examination *examination, bool is_postponed)
{
    TAILQ_REMOVE(&examination->user->examinations, examination, link);
    if (is_postponed)
        postponed_add(examination);
    else
        examination_free(engine, examination);
}

static void note_failure(struct examination *examination, const struct examination_errand *own)
{
    const char *failure = own->findings.failure.message;
    if (*failure && !examination->failure)
        log_debug("cannot examine pid %u yet: %s", own->pid, failure);
    free(examination->failure);
    examination->failure = *failure ? xstrdup(failure) : NULL;
    examination->is_denied = own->findings.is_denied;
    /* A failure can name one of the process's files. */
    if (own->task)
        examination->owner = own->task->users.owner;
}

static void take_findings(struct engine *engine, struct errand *errand, struct vm *vm)
{
    struct examination_errand *own = (struct examination_errand *)errand;
    struct examination *examination = own->examination;
    if (map_get_pointer(&engine->examinations, own->pid) != examination || engine->is_stopping) {
        address_space_free(own->findings.space);
        end(engine, examination, false);
    } else if (own->is_passed_on) {
        submit(engine, examination, account_of(engine->accounts, own->task->users.payer));
    } else {
        learn_verdicts(engine, own);
        bool needs_another = apply(engine, own, vm);
        note_failure(examination, own);
        examination->is_urgent |= needs_another;
        /* A sync that waits for this examination also waits for the one that it leads to. */
        examination->wanted_ns = needs_another ? examination->wanted_ns : examination->again_ns;
        examination->again_ns = 0;
        if (examination->wanted_ns)
            submit(engine, examination, NULL);
        else
            end(engine, examination, examination->failure != NULL);
    }
    ARRAY_FREE(&own->findings.plain_files);
    task_release(own->task);
}
