/* The engine finds VMs, samples them, and hands finished samples to sinks: recordings, history and top.
 *
 * A VM is sampled at the highest rate that any sink wants of it, and not at all while none does. Each sink gets that
 * stream thinned to its own rate. The engine runs on threads of its own, and every function here may be called from
 * any thread but a sink's callback. */
#pragma once

#include "daemon/host/stated_limits.h"
#include "daemon/model/sink.h"
#include "util/log.h"

enum {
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
