#include "daemon/engine/inspection.h"

#include "daemon/engine/internal.h"
#include "daemon/engine/vm_thread.h"

#include <errno.h>
#include <poll.h>

enum {
    PAUSE_US = 200,
    MAX_IMAGE_READS = 100,
};

#define USUAL_PATIENCE_NS (3 * NS_PER_S)
#define POLL_INTERVAL_NS NS_PER_MS

static bool is_out_of_patience(const struct inspection *inspection, uint64_t now_ns)
{
    const struct patience *patience = &inspection->patience;
    struct pollfd ends[] = {{inspection->process->pidfd, POLLIN, 0},
                            {patience->stop_fd ? *patience->stop_fd : -1, POLLIN, 0}};
    return now_ns > patience->deadline_ns || poll(ends, COUNT_OF(ends), 0) > 0 ||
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
    return !inspection->has_given_up;
}

void inspection_allow(struct inspection *inspection, const struct patience *patience)
{
    inspection->patience = *patience;
    inspection->has_given_up = false;
}

struct vm *inspection_vm(const struct inspection *inspection)
{
    struct vm *vm = map_get_pointer(&inspection->engine->vm_by_pid, inspection->info.pid);
    return vm && vm->process == inspection->process ? vm : NULL;
}

static int has_ended(struct error *error)
{
    return error_set(error, -ESRCH, "the VM has ended; 'st-spyctl list' shows those that run");
}

static void find_smalltalk_thread(struct inspection *inspection)
{
    uint32_t tid = vm_thread_find(inspection->engine->sampler, inspection->process, &inspection->reader.vm);
    pthread_mutex_lock(&inspection->engine->lock);
    struct vm *vm = tid ? inspection_vm(inspection) : NULL;
    if (vm)
        inspection->smalltalk_tid = vm->slot->smalltalk_tid = tid;
    pthread_mutex_unlock(&inspection->engine->lock);
}

int inspection_open(struct inspection *inspection, struct engine *engine, const char *vm_id, struct error *error)
{
    *inspection = (struct inspection){.engine = engine, .patience.deadline_ns = monotonic_ns() + USUAL_PATIENCE_NS};
    bool needs_thread = false;
    pthread_mutex_lock(&engine->lock);
    ARRAY_FOREACH (each, &engine->vms) {
        const struct vm *vm = *each;
        if (vm->is_ending || inspection->process || strcmp(vm->info.id, vm_id) != 0)
            continue;
        inspection->process = task_hold(vm->process);
        inspection->binary = binary_hold(vm->binary);
        inspection->target = vm->slot->target;
        inspection->info = vm->info;
        inspection->smalltalk_tid = vm->slot->smalltalk_tid;
        needs_thread = vm->info.status == VM_SAMPLED && !vm->slot->has_started;
        inspection->reader = (struct cog_reader){
            .vm = {&vm->binary->vm_facts->build, vm->bias, &vm->process->memory},
            .may_go_on = may_go_on,
        };
    }
    pthread_mutex_unlock(&engine->lock);
    if (needs_thread)
        find_smalltalk_thread(inspection);
    return inspection->process ? 0 : has_ended(error);
}

void inspection_close(struct inspection *inspection)
{
    task_release(inspection->process);
    binary_release(inspection->binary);
    *inspection = (struct inspection){0};
}

/* The engine looks ever less often at a VM that nothing samples. */
static int read_image(struct inspection *inspection, struct error *error)
{
    struct engine *engine = inspection->engine;
    for (int reads = 1;; reads++) {
        discovery_read_image_job(engine, inspection->info.pid);
        pthread_mutex_lock(&engine->lock);
        const struct vm *vm = inspection_vm(inspection);
        bool is_loaded = vm && vm->image.is_loaded, is_settled = vm && vm->image.is_settled;
        if (vm) {
            inspection->target = vm->slot->target;
            inspection->info = vm->info;
        }
        pthread_mutex_unlock(&engine->lock);
        if (!vm)
            return has_ended(error);
        if (!is_loaded)
            return error_set(error, -EBUSY, "the VM has not loaded its image yet; try again shortly");
        if (is_settled || reads == MAX_IMAGE_READS)
            return 0;
        usleep(PAUSE_US);
    }
}

int inspection_open_heap(struct inspection *inspection, struct engine *engine, const char *vm_id, struct error *error)
{
    int status = inspection_open(inspection, engine, vm_id, error);
    if (status < 0)
        return status;
    if (inspection->info.status != VM_SAMPLED)
        return error_set(error, -ENOTSUP, "the VM's heap cannot be read: %s", inspection->info.reason);
    const char *missing = cog_build_missing_symbol(inspection->reader.vm.build, COG_FOR_HEAP);
    if (missing)
        return error_set(error, -ENOTSUP,
                         "the VM's heap cannot be read: this build of it has no symbol `%s`; " COG_USE_KNOWN_VM,
                         missing);

    return read_image(inspection, error);
}

void inspection_check_frozen(struct inspection *inspection)
{
    struct thread_state state;
    inspection->reader.is_frozen = sampler_read_thread(inspection->engine->sampler, inspection->info.pid,
                                                       inspection->smalltalk_tid, &state) == 0 &&
                                   state.kernel_state & THREAD_HALTED;
}

int inspection_check_alive(struct inspection *inspection, struct error *error)
{
    const struct cog_vm *vm = &inspection->reader.vm;
    u8 byte;
    return vm->memory->read(vm->memory, &byte, 1, cog_vm_address(vm, COG_NIL)) ? 0 : has_ended(error);
}
