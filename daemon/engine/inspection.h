/* One running VM, held so that its memory can be read without the engine's lock. Every call may block on that memory,
 * so use it on the thread of a request or a job. */
#pragma once

#include "cog/heap/epoch.h"
#include "daemon/engine/engine.h"

/* How long work on a VM may take. It is checked between steps. */
struct patience {
    uint64_t deadline_ns;     /* monotonic */
    uint64_t cpu_deadline_ns; /* on this thread's CPU clock; 0 for none */
    const int *stop_fd;       /* give up once it is readable; or NULL */
};

struct inspection {
    struct cog_reader reader; /* first, so that its callback finds the rest */
    struct patience patience;
    struct engine *engine;
    struct task *process;
    struct binary *binary;
    struct cog_target target;
    struct vm_info info;
    uint32_t smalltalk_tid;
    uint64_t polled_ns;
    bool has_given_up;
};

/* Fails with -ESRCH if no such VM runs. Close it also after a failure. */
int inspection_open(struct inspection *inspection, struct engine *engine, const char *vm_id, struct error *error);
void inspection_close(struct inspection *inspection);
#define AUTO_INSPECTION __attribute__((cleanup(inspection_close)))

/* The same for work on the heap. It also fails with -ENOTSUP, or with -EBUSY until the VM has loaded its image. */
int inspection_open_heap(struct inspection *inspection, struct engine *engine, const char *vm_id, struct error *error);

/* Begins a piece of work. Until the first call, an inspection gives up after a few seconds. */
void inspection_allow(struct inspection *inspection, const struct patience *patience);

/* Sets `reader.is_frozen`, for work that would otherwise wait for a stopped VM. */
void inspection_check_frozen(struct inspection *inspection);

/* Returns -ESRCH if the VM has exited or runs another program, so that what was read is worthless. */
int inspection_check_alive(struct inspection *inspection, struct error *error);

/* With the engine's lock held. NULL if the engine no longer has it. */
struct vm *inspection_vm(const struct inspection *inspection);
