/* The engine finds VMs, samples them, and hands finished samples to sinks: recordings, history and top.
 *
 * A VM is sampled at the highest rate that any sink wants of it, and not at all while none does. Each sink gets that
 * stream thinned to its own rate.
 *
 * One thread, the loop, owns all of the engine's state. Once it has started, each function here sends it a message and
 * waits for the answer, so any thread but the loop may call them. A `viewer` is the uid of the user who asks, or
 * ALL_USERS for the daemon itself. It decides which VMs are meant, and whose account pays for the loop's time. */
#pragma once

#include "daemon/host/account.h"
#include "daemon/host/stated_limits.h"
#include "daemon/model/sink.h"
#include "util/log.h"

enum {
    ENGINE_MAX_REASONS = 24,
    ENGINE_MAX_UNEXAMINED = 64,
};

struct engine;
struct inspectors;

struct engine_options {
    bool no_uprobes;
    bool allow_unsafe_kernel; /* run on a kernel that is known to freeze when a timer reads user memory */
};

/* It starts no thread, so capabilities can still be dropped afterwards. Without `inspectors` (for_inspectors.h), only
 * sinks of CPU time may be added. */
int engine_new(struct engine **engine, const struct engine_options *options, struct accounts *accounts,
               const struct inspectors *inspectors, struct error *error);

/* Returns when the VMs that already run have been found. It waits 30 s at most for root's, and 3 s for other users'. */
int engine_start(struct engine *engine, struct error *error);

/* Call it when the daemon begins to stop. Sinks leave one by one, and each could take seconds. So from now on only
 * root's get samples, and nothing waits for a VM on a user's behalf. */
void engine_hurry(struct engine *engine);

/* Remove every sink first. Returns false if a thread is stuck on a VM: the accounts must then not be freed. */
bool engine_free(struct engine *engine);

/* Call it before adding a sink in any mode but PROFILE_CPU. Fails with -ENOTSUP where the kernel cannot do it. */
int engine_prepare(struct engine *engine, enum profile_mode mode, struct error *error);

/* The sink gets the samples taken from now on. */
void engine_add_sink(struct engine *engine, struct sink *sink);

/* Delivers what was sampled until now; no callback runs after it returns. */
void engine_remove_sink(struct engine *engine, struct sink *sink);

/* Samples reach the sinks in batches, a few a second. This returns once the viewer's samples until now have, and their
 * VMs that have started or ended until now are known. It gives up after a few seconds; root gives up on other users'
 * VMs much sooner, so that they cannot hold it up. */
void engine_sync(struct engine *engine, uint32_t viewer);

/* The running VMs, oldest first, as an array to free(). */
struct vm_info *engine_list(struct engine *engine, uint32_t viewer, size_t *count);

/* A process that may be a VM, and is not in the list since its examination has failed or is late. It is tried again. */
struct unexamined {
    uint32_t pid;
    struct error reason;
};

/* Sets `*count` to how many of the viewer's there are, and returns the first ENGINE_MAX_UNEXAMINED, to free(). A
 * security module may deny the daemon some processes for good, which is worth saying only to someone who asks for one
 * of them. */
struct unexamined *engine_list_unexamined(struct engine *engine, uint32_t viewer, bool with_denied, size_t *count);

/* These two send no message, and fail while that part cannot do its job for any user. */
int engine_check_parser(struct engine *engine, struct error *error);
int engine_check_loop(struct engine *engine, struct error *error);

/* Brings `counters` up to date in the viewer's VMs. It waits at most 0.1 s for one that stalls. */
void engine_read_counters(struct engine *engine, uint32_t viewer);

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

void engine_status(struct engine *engine, uint32_t viewer, struct engine_status *status);
