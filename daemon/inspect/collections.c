/* Retained mode: the follower that keeps the uprobes on a VM's collector set. The kernel side does the rest. */
#include "daemon/inspect/inspectors.h"
#include "daemon/sample/collector_probes.h"
#include "util/clock.h"

void follow_collections(struct follower *follower)
{
    pthread_setname_np(pthread_self(), "st-spy-retained");
    const struct vm_handle *vm = follower->vm;
    struct collector_probes probes = {.sampler = engine_sampler(follower->engine), .slot = follower->slot};
    struct error error;
    if (collector_probes_set(&probes, vm->task, vm->binary, &vm->cog, &error) < 0)
        engine_note_probes_failure(follower, error.message);
    else
        while (follower_sleep_until(follower, monotonic_ns() + 60 * NS_PER_S, true))
            continue;
    collector_probes_remove(&probes);
}
