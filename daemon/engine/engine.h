/* The engine finds VMs, samples them, and hands finished samples to sinks: recordings, history and top.
 *
 * A VM is sampled at the highest rate that any sink wants of it, and not at all while none does. Each sink gets that
 * stream thinned to its own rate. The engine runs on threads of its own, and every function here may be called from
 * any thread but a sink's callback. */
#pragma once

#include "daemon/engine/sample.h"
#include "util/log.h"

enum {
    ENGINE_PROCESS_RATE_HZ = 20, /* at most, for the Smalltalk Processes that do not run */
    ENGINE_MAX_VMS = 1024,
    ENGINE_MAX_REASONS = 24,
};

struct engine;

struct engine_options {
    bool no_uprobes;
    bool allow_unsafe_kernel; /* run on a kernel that is known to freeze when a timer reads user memory */
};

/* Call it before the program has threads or holds anything secret: it forks the process that parses executables.
 * It starts no thread, so capabilities can still be dropped afterwards. */
int engine_new(struct engine **engine, const struct engine_options *options, struct error *error);

/* Returns when the VMs that already run have been found. */
int engine_start(struct engine *engine, struct error *error);

/* Remove every sink first. */
void engine_free(struct engine *engine);

/* One look at all the Smalltalk Processes of a VM. */
struct process_reading {
    uint64_t period_ns;  /* longer than ENGINE_PROCESS_RATE_HZ says where the CPU budget requires it */
    bool is_past_limit;  /* Processes or frames were left out */
    const char *failure; /* why this VM's Processes can never be read, or NULL */
};

/* Callbacks run with the engine's lock held, so they must not block or call the engine. All but `wants` may be NULL. */
struct sink {
    enum profile_mode mode;
    uint32_t rate_hz;
    /* Asked when a VM or the sink is new, and again when the VM's image becomes known, until it says yes. */
    bool (*wants)(struct sink *sink, const struct vm_info *vm);
    /* A wanted VM appeared, changed or ended (`ended_ns` is set, and no sample follows). */
    void (*on_vm)(struct sink *sink, const struct vm_info *vm);
    void (*on_sample)(struct sink *sink, const struct sample *sample);
    /* `vm->counters` is new. It comes about once an interval, or once a second if that is 0; less often with many VMs.
     */
    void (*on_counters)(struct sink *sink, const struct vm_info *vm, const struct cog_last_collection *last);
    uint64_t counters_interval_ns;
    /* A sink in wall mode that has this also gets samples of the Processes that do not run, and each Process's stack
     * ends in its state. It is called after the samples of a reading. */
    void (*on_process_reading)(struct sink *sink, const struct process_reading *reading);
};

/* Call it before adding a sink in any mode but PROFILE_CPU. Fails with -ENOTSUP where the kernel cannot do it. */
int engine_prepare(struct engine *engine, enum profile_mode mode, struct error *error);

/* The sink gets the samples taken from now on. */
void engine_add_sink(struct engine *engine, struct sink *sink);

/* Delivers what was sampled until now; no callback runs after it returns. */
void engine_remove_sink(struct engine *engine, struct sink *sink);

/* Samples reach the sinks in batches, a few a second. This returns once those taken until now have, and VMs that have
 * started or ended until now are known. It gives up after a few seconds. */
void engine_sync(struct engine *engine);

/* The running VMs, oldest first, as an array to free(). */
struct vm_info *engine_list(struct engine *engine, size_t *count);

#define ENGINE_ALL_USERS UINT32_MAX

/* Brings `counters` up to date in that user's VMs. It waits at most 0.1 s for one that stalls. */
void engine_read_counters(struct engine *engine, uint32_t uid);

struct engine_status {
    uint32_t vm_count;
    struct sample_counts counts; /* since the start, with the VMs that have ended */
    struct {
        const char *name;
        uint64_t count;
    } incomplete_reasons[ENGINE_MAX_REASONS], lost_reasons[ENGINE_MAX_REASONS]; /* each ends at a NULL name */
    bool uses_uprobes;
    uint64_t bpf_runs, bpf_run_time_ns; /* 0 unless the kernel gathers BPF statistics */
};

void engine_status(struct engine *engine, uint32_t uid, struct engine_status *status);
