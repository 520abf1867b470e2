#include "daemon/inspect/inspection.h"

#include "daemon/inspect/vm_thread.h"

#include <errno.h>
#include <poll.h>

enum {
    PAUSE_US = 200
};

#define USUAL_PATIENCE_NS (3 * NS_PER_S)
#define POLL_INTERVAL_NS NS_PER_MS
#define FROZEN_CHECK_INTERVAL_NS (200 * NS_PER_MS)

static bool is_daemon_stopping(const struct patience *patience)
{
    return patience->stop_fd && poll(&(struct pollfd){*patience->stop_fd, POLLIN, 0}, 1, 0) > 0;
}

static bool is_out_of_patience(const struct inspection *inspection, uint64_t now_ns)
{
    const struct patience *patience = &inspection->patience;
    return now_ns > patience->deadline_ns || task_has_exited(inspection->vm.handle->task) ||
           is_daemon_stopping(patience) || (patience->follower && !follower_has_time(patience->follower)) ||
           (patience->cpu_deadline_ns && clock_ns(CLOCK_THREAD_CPUTIME_ID) > patience->cpu_deadline_ns);
}

static bool may_go_on(struct cog_reader *reader, bool should_pause)
{
    struct inspection *inspection = (struct inspection *)reader;
    if (should_pause && !inspection->has_given_up)
        usleep(PAUSE_US);
    uint64_t now_ns = monotonic_ns();
    if (now_ns > inspection->polled_ns + POLL_INTERVAL_NS) {
        inspection->polled_ns = now_ns;
        inspection->has_given_up |= is_out_of_patience(inspection, now_ns);
    }
    if (should_pause && now_ns > inspection->frozen_checked_ns + FROZEN_CHECK_INTERVAL_NS)
        inspection_check_frozen(inspection);
    return !inspection->has_given_up;
}

void inspection_allow(struct inspection *inspection, const struct patience *patience)
{
    inspection->patience = *patience;
    inspection->has_given_up = false;
}

static int has_ended(const struct inspection *inspection, struct error *error)
{
    return error_set(error, -ESRCH, "the VM has ended%s; 'st-spyctl list' shows those that run",
                     viewer_sees(inspection->viewer, 0) ? "" : ", or is no longer yours");
}

static bool read_if_allowed(struct cog_memory *memory, void *to, size_t size, u64 address)
{
    const struct inspection *inspection = (void *)((char *)memory - offsetof(struct inspection, memory));
    struct task *task = inspection->vm.handle->task;
    return (viewer_sees(inspection->viewer, 0) || task_has_stamp(task, &inspection->vm.stamp)) &&
           task->memory.read(&task->memory, to, size, address);
}

static bool is_exiting(struct engine *engine, struct asker asker, const char *vm_id)
{
    struct vm_view view = {0};
    bool is_gone = engine_view_vm(engine, asker, vm_id, false, &view) < 0 || !task_has_memory(view.handle->task);
    vm_handle_release(view.handle);
    return is_gone;
}

static int open_view(struct inspection *inspection, struct engine *engine, struct asker asker, const char *vm_id,
                     bool needs_image, struct error *error)
{
    *inspection = (struct inspection){.engine = engine, .viewer = asker.viewer, .memory.read = read_if_allowed};
    struct vm_view *vm = &inspection->vm;
    int status = engine_view_vm(engine, asker, vm_id, needs_image, vm);
    /* A VM that is exiting reads like one without an image, until the loop has heard of its end. */
    if (status == -EBUSY && is_exiting(engine, asker, vm_id))
        return has_ended(inspection, error);
    if (status == -EBUSY)
        return error_set(error, status, "the VM has not loaded its image yet; try again shortly");
    if (status == -ETIMEDOUT)
        return error_set(error, status, "the daemon is still waiting to read the VM's image; try again shortly");
    if (status < 0)
        return has_ended(inspection, error);

    inspection->patience.deadline_ns = monotonic_ns() + USUAL_PATIENCE_NS;
    inspection->reader = (struct cog_reader){.vm = vm->handle->cog, .may_go_on = may_go_on};
    inspection->reader.vm.memory = &inspection->memory;
    bool needs_thread = vm->info.status == VM_SAMPLED && !vm->has_started;
    uint32_t tid = needs_thread ? vm_thread_find(engine_sampler(engine), vm->handle->task, &inspection->reader.vm) : 0;
    inspection->knows_thread = vm->has_started || tid;
    if (tid && tid != vm->smalltalk_tid) {
        vm->smalltalk_tid = tid;
        engine_note_smalltalk_thread(engine, vm, tid);
    }
    return 0;
}

int inspection_open(struct inspection *inspection, struct engine *engine, struct asker asker, const char *vm_id,
                    struct error *error)
{
    return open_view(inspection, engine, asker, vm_id, false, error);
}

void inspection_close(struct inspection *inspection)
{
    vm_handle_release(inspection->vm.handle);
    *inspection = (struct inspection){0};
}

int inspection_open_heap(struct inspection *inspection, struct engine *engine, struct asker asker, const char *vm_id,
                         struct error *error)
{
    int status = open_view(inspection, engine, asker, vm_id, true, error);
    if (status < 0)
        return status;
    if (inspection->vm.info.status != VM_SAMPLED)
        return error_set(error, -ENOTSUP, "the VM's heap cannot be read: %s", inspection->vm.info.reason);
    const char *missing = cog_build_missing_symbol(inspection->reader.vm.build, COG_FOR_HEAP);
    if (missing)
        return error_set(error, -ENOTSUP,
                         "the VM's heap cannot be read: this build of it has no symbol `%s`; " COG_USE_KNOWN_VM,
                         missing);

    return 0;
}

void inspection_check_frozen(struct inspection *inspection)
{
    struct thread_state state;
    inspection->frozen_checked_ns = monotonic_ns();
    inspection->reader.is_frozen = sampler_read_thread(engine_sampler(inspection->engine), inspection->vm.info.pid,
                                                       inspection->vm.smalltalk_tid, &state) == 0 &&
                                   state.kernel_state & THREAD_HALTED;
}

int inspection_check_alive(struct inspection *inspection, struct error *error)
{
    const struct cog_vm *vm = &inspection->reader.vm;
    u8 byte;
    /* A dead VM's memory stays readable for as long as anything holds it, as does another read that is under way. */
    if (!vm->memory->read(vm->memory, &byte, 1, cog_vm_address(vm, COG_NIL)) ||
        task_has_exited(inspection->vm.handle->task))
        return has_ended(inspection, error);
    if (inspection->has_given_up && is_daemon_stopping(&inspection->patience))
        return error_set(error, -ECANCELED, "the daemon is stopping");
    return 0;
}
