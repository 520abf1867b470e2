/* Decides which processes to look at, and holds the jobs that do. */
#include "daemon/engine/internal.h"

#include "daemon/discover/examine.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

enum {
    MAX_VERDICTS = 32768,
    MAX_UNEXAMINED = 4096,
};

enum verdict {
    UNEXAMINED,
    PLAIN_FILE,
    VM_FILE,
};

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
        vm->last_mapping_ns = vm->last_mapping_ns > event->time_ns ? vm->last_mapping_ns : event->time_ns;
    } else if (verdict == PLAIN_FILE) {
        return;
    } else if (verdict == UNEXAMINED) {
        if (engine->unexamined.count < MAX_UNEXAMINED)
            ARRAY_PUSH(&engine->unexamined, (struct unexamined_file){event->pid, event->start, event->device,
                                                                     event->inode, event->file_key});
        jobs_submit(engine->jobs, discovery_examine_job, event->pid);
        return;
    }
    /* A VM may be short-lived, and must not wait behind a host's worth of other programs. */
    jobs_submit_first(engine->jobs, discovery_examine_job, event->pid);
}

void discovery_read_feed(struct engine *engine)
{
    engine->feed_read_ns = monotonic_ns();
    engine->needs_sweep |= !code_feed_read(engine->feed, on_code_event, engine);
}

static void submit_examination(void *engine, uint32_t pid)
{
    jobs_submit(((struct engine *)engine)->jobs, discovery_examine_job, pid);
}

void discovery_sweep(struct engine *engine)
{
    engine->needs_sweep = false;
    engine->swept_ns = monotonic_ns();
    proc_visit_pids(submit_examination, engine);
}

/* A user can swap one file for another at the same address, and so hide a VM's file from everyone. But some kernels
 * give the code feed and /proc different devices for a file in a container, so root's processes need not match in that.
 */
static bool is_same_file(const struct plain_file *plain, const struct unexamined_file *file, const struct task *process)
{
    return plain->start == file->start && plain->inode == file->inode &&
           (plain->device == file->device || process->users.payer == 0);
}

static void learn_verdicts(struct engine *engine, uint32_t pid, const struct task *process,
                           const struct examination *examination)
{
    const struct mapping *vm_code = examination->space ? address_space_vm(examination->space) : NULL;
    if (engine->verdicts.count >= MAX_VERDICTS)
        map_free(&engine->verdicts);
    size_t kept = 0;
    ARRAY_FOREACH (file, &engine->unexamined) {
        if (file->pid != pid) {
            engine->unexamined.items[kept++] = *file;
            continue;
        }
        if (vm_code && vm_code->start == file->start)
            map_put(&engine->verdicts, file->key, VM_FILE);
        ARRAY_FOREACH (plain, &examination->plain_files) {
            if (is_same_file(plain, file, process))
                map_put(&engine->verdicts, file->key, PLAIN_FILE);
        }
    }
    engine->unexamined.count = kept;
}

/* Brings a known VM up to date. Returns false, and leaves `space` to the caller, if the pid is not or no longer one. */
static bool refresh_known(struct engine *engine, uint32_t pid, struct address_space *space)
{
    if (!map_get(&engine->vm_by_pid, pid))
        return false;
    /* Samples until now belong to the old space. */
    discovery_read_feed(engine);
    sampler_drain(engine->sampler);
    struct vm *vm = map_get_pointer(&engine->vm_by_pid, pid);
    if (!vm)
        return false;
    const struct mapping *code = space ? address_space_find(space, vm->code_address) : NULL;
    if (!code || code->binary != vm->binary || code->bias != vm->bias || task_has_exited(vm->process) ||
        !sampler_knows_pid(engine->sampler, pid)) {
        vm_stop(engine, vm);
        return false;
    }
    vm_replace_space(vm, space);
    return true;
}

static void start_new(struct engine *engine, struct task *process, struct address_space *space)
{
    struct vm_info info = {0};
    struct stat executable;
    if (task_open_memory(process) < 0 || !task_describe(process, &info) ||
        task_stat_executable(process, &executable) < 0) {
        address_space_free(space);
        return;
    }
    pthread_mutex_lock(&engine->lock);
    sampler_always_ring_for(engine->sampler,
                            (struct executable_key){executable.st_ino, executable.st_size, process->users.real});
    vm_start(engine, process, &info, space);
    struct vm *vm = map_get_pointer(&engine->vm_by_pid, process->pid);
    /* The first look left out libraries. What it mapped since went unnoticed, and so did an exec. */
    if (vm)
        vm->stale_ns = vm->last_mapping_ns = vm->found_ns;
    engine->holds_files = true;
    pthread_mutex_unlock(&engine->lock);
    jobs_submit_first(engine->jobs, discovery_examine_job, process->pid);
    jobs_submit_first(engine->jobs, discovery_read_image_job, process->pid);
    jobs_submit(engine->jobs, discovery_maintain_job, 0);
}

void discovery_examine_job(void *context, uint32_t pid)
{
    struct engine *engine = context;
    struct examination examination = {0};

    pthread_mutex_lock(&engine->lock);
    const struct vm *known = map_get_pointer(&engine->vm_by_pid, pid);
    examination.known_vm = known ? binary_hold(known->binary) : NULL;
    pthread_mutex_unlock(&engine->lock);

    struct task *process = task_open(pid);
    int status = process ? examine_process(engine->catalog, process, &examination) : -ESRCH;
    struct address_space *space = examination.space;
    if (status < 0 && status != -ESRCH && status != -ENOENT)
        log_debug("cannot examine pid %u: %s", pid, strerror(-status));

    pthread_mutex_lock(&engine->lock);
    learn_verdicts(engine, pid, process, &examination);
    bool is_known = status == 0 && refresh_known(engine, pid, space);
    struct vm *vm = map_get_pointer(&engine->vm_by_pid, pid);
    if (status < 0 && vm)
        vm->stale_ns = 0;
    pthread_mutex_unlock(&engine->lock);

    if (space && !is_known)
        start_new(engine, process, space);
    if (space || vm)
        loop_wake(engine);
    ARRAY_FREE(&examination.plain_files);
    binary_release(examination.known_vm);
    task_release(process);
}

void discovery_read_image_job(void *context, uint32_t pid)
{
    struct engine *engine = context;
    pthread_mutex_lock(&engine->lock);
    struct vm *vm = map_get_pointer(&engine->vm_by_pid, pid);
    if (!vm || vm->image.is_settled) {
        pthread_mutex_unlock(&engine->lock);
        return;
    }
    struct task *process = task_hold(vm->process);
    struct binary *binary = binary_hold(vm->binary);
    struct cog_vm reader = {&binary->vm_facts->build, vm->bias, &process->memory};
    pthread_mutex_unlock(&engine->lock);

    uint64_t read_ns = monotonic_ns();
    struct cog_image image;
    cog_image_read(&image, &reader);

    pthread_mutex_lock(&engine->lock);
    vm = map_get_pointer(&engine->vm_by_pid, pid);
    if (vm && vm->process == process) {
        vm->image_read_ns = read_ns;
        vm_replace_image(engine, vm, &image);
        if (vm->backlog.size)
            loop_wake(engine);
    } else {
        cog_image_clear(&image);
    }
    pthread_mutex_unlock(&engine->lock);
    task_release(process);
    binary_release(binary);
}

void discovery_maintain_job(void *context, uint32_t argument __attribute__((unused)))
{
    struct engine *engine = context;
    bool holds_files = executables_maintain(engine->executables);
    holds_files |= catalog_expire(engine->catalog);
    pthread_mutex_lock(&engine->lock);
    engine->holds_files = holds_files || engine->vms.count > 0;
    pthread_mutex_unlock(&engine->lock);
}
