/* One running VM, held so that its memory can be read on a user's behalf. Every call may block on that memory, so use
 * it on the thread of a request, a job or a follower. It must stay where it is while it is open. */
#pragma once

#include "cog/heap/epoch.h"
#include "daemon/engine/for_inspectors.h"

/* How long work on a VM may take. It is checked between steps. */
struct patience {
    uint64_t deadline_ns;      /* monotonic */
    uint64_t cpu_deadline_ns;  /* on this thread's CPU clock; 0 for none */
    const int *stop_fd;        /* readable once the daemon is stopping; or NULL */
    struct follower *follower; /* give up when it has no time; or NULL */
};

struct inspection {
    struct cog_reader reader; /* first, so that its callback finds the rest */
    struct patience patience;
    struct engine *engine;
    uint32_t viewer;
    struct vm_view vm;
    struct cog_memory memory; /* unless the viewer is root, its reads fail once the process has changed hands */
    uint64_t polled_ns, frozen_checked_ns;
    bool knows_thread; /* else `vm.smalltalk_tid` is a guess */
    bool has_given_up;
};

/* Fails with -ESRCH if the viewer sees no such running VM. Close it also after a failure. */
int inspection_open(struct inspection *inspection, struct engine *engine, struct asker asker, const char *vm_id,
                    struct error *error);
void inspection_close(struct inspection *inspection);
#define AUTO_INSPECTION __attribute__((cleanup(inspection_close)))

/* The same for work on the heap. It also fails with -ENOTSUP, or with -EBUSY until the VM has loaded its image. */
int inspection_open_heap(struct inspection *inspection, struct engine *engine, struct asker asker, const char *vm_id,
                         struct error *error);

/* Begins a piece of work. Until the first call, an inspection gives up after a few seconds. */
void inspection_allow(struct inspection *inspection, const struct patience *patience);

/* Sets `reader.is_frozen`, for work that would otherwise wait for a stopped VM. Work that waits for long repeats it. */
void inspection_check_frozen(struct inspection *inspection);

/* -ESRCH if the VM has exited, runs another program or has changed hands: what was read is then worthless.
 * -ECANCELED if the work was given up because the daemon is stopping. */
int inspection_check_alive(struct inspection *inspection, struct error *error);
