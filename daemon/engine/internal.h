/* What the engine's own files share. Everything here is guarded by the engine's lock, and each function expects it
 * held, apart from the jobs, which take it themselves. */
#pragma once

#include "daemon/discover/catalog.h"
#include "daemon/discover/code_feed.h"
#include "daemon/engine/engine.h"
#include "daemon/host/jobs.h"
#include "daemon/sample/executables.h"
#include "daemon/sample/timers.h"
#include "daemon/symbolize/stitch.h"
#include "util/clock.h"
#include "util/map.h"

#include <pthread.h>

/* Threads are thinned apart, so that two which take turns cannot hide one another. */
enum {
    CREDIT_LANES = 8
};

struct subscription {
    struct sink *sink;
    uint64_t since_ns, until_ns;
    uint64_t counted_ns;
    uint64_t credit_ns[CREDIT_LANES]; /* CPU time that has not yet made a whole sample at the sink's rate */
};

struct tally {
    struct sample_counts counts;
    uint64_t incomplete[INCOMPLETE_REASON_COUNT];
    uint64_t skipped_ticks; /* among the lost samples */
};

struct vm {
    struct vm_info info;
    struct tally *user_tally;
    struct task *process;
    struct binary *binary;
    uint64_t code_address, bias, serial, found_ns;

    struct vm_slot *slot;
    int fp_table;
    struct timers timers;
    ARRAY(struct subscription) subscriptions;
    struct losses lost[MEASURE_COUNT]; /* the slot's, when they were last delivered */
    struct waits *waits;               /* NULL unless a sink in wall mode wants the VM */

    /* Samples before `switched_ns` belong to the previous space. Those from `stale_ns` on wait for the next. */
    struct address_space *space, *previous_space;
    uint64_t switched_ns, stale_ns, last_mapping_ns;

    struct cog_image image;
    uint64_t image_read_ns;

    struct {
        uint64_t marked_ns;
        bool is_due, is_being_read;
    } counters;

    struct cog_names *names[2]; /* by record kind */
    const struct cog_frames *anchor;
    struct buffer backlog; /* records that wait, in order, each after its size */
    size_t backlog_start;
    uint64_t backlog_moved_ns;

    struct process_sampler *process_sampler;   /* NULL unless a sink wants every Process */
    uint32_t process_threads;                  /* its thread, and those of earlier ones that have yet to end */
    ARRAY(struct sample_frame) running_frames; /* a sample's, with [running] after them */

    bool wants_allocations, has_watcher; /* the watcher's thread uses the VM without the lock */
    bool is_ending;                      /* it is gone, and only its backlog is left */
};

struct unexamined_file {
    uint32_t pid;
    uint64_t start, device, inode, key;
};

struct engine {
    pthread_mutex_t lock;
    pthread_t thread;
    bool has_thread, is_stopping;
    int epoll, wakeup;

    struct spawner *spawner;
    struct sampler *sampler;
    struct executables *executables;
    struct catalog *catalog;
    struct code_feed *feed;
    struct jobs *jobs;
    struct function_finder *finder;
    struct kernel_names *kernel_names;

    ARRAY(struct vm *) vms;
    struct vm *vm_by_slot[MAX_VMS];
    struct map vm_by_pid; /* without those that are ending */
    ARRAY(struct sink *) sinks;
    struct map tallies; /* by uid */

    struct map verdicts; /* by the code feed's file key: whether it is a VM */
    ARRAY(struct unexamined_file) unexamined;
    uint64_t feed_read_ns, doorbell_ns, swept_ns, maintained_ns;
    bool needs_sweep, cpus_changed, holds_files;

    struct {
        struct map readers; /* how many jobs read a VM, by uid */
        uint64_t due_ns;    /* when the loop must wake for them, or 0 */
        uint64_t job_waits_since_ns;
        uint32_t job_serial, often_read_vms;
    } counters;

    _Atomic uint32_t process_sampler_count;

    uint64_t unix_offset_ns;
    struct native_stack native;
    struct stitched stitched;
};

/* loop.c */
void loop_wake(struct engine *engine);
void loop_step(struct engine *engine);
void *loop_run(void *context);
void loop_on_doorbell(void *context, enum doorbell reason);

/* counters.c */
void counters_schedule(struct engine *engine, uint64_t now_ns);
/* Gives a sink its first or last reading. The lock is let go while waiting. */
void counters_read_for(struct engine *engine, const struct sink *sink);

/* discovery.c */
void discovery_read_feed(struct engine *engine);
void discovery_sweep(struct engine *engine);
job_function discovery_examine_job, discovery_read_image_job, discovery_maintain_job;

/* vm.c */
void vm_start(struct engine *engine, struct task *process, const struct vm_info *info, struct address_space *space);
void vm_replace_space(struct vm *vm, struct address_space *space);
void vm_replace_image(struct engine *engine, struct vm *vm, struct cog_image *image);
void vm_stop(struct engine *engine, struct vm *vm);
void vm_finish(struct engine *engine, struct vm *vm);

/* pipeline.c */
void pipeline_on_record(void *context, const void *bytes, size_t size);
void pipeline_resume(struct engine *engine, struct vm *vm);
/* For a record whose C stack, if it has one, is unwound in `engine->native`. The sample lasts until the next. */
struct sample pipeline_stitch(struct engine *engine, const struct vm *vm, const struct ring_record *record,
                              const struct cog_frames *walked);
/* The sample that stands for what never arrived. It lasts until the next. */
struct sample pipeline_lost(struct engine *engine, const struct vm *vm);
bool pipeline_has_older(const struct vm *vm, uint64_t time_ns);

/* sinks.c */
void sinks_offer(struct engine *engine, struct vm *vm);
void sinks_close(struct vm *vm, const struct sink *sink);
void sinks_withdraw(struct engine *engine, struct vm *vm, const struct sink *sink);
void sinks_notify(const struct vm *vm);
/* `time_ns` is monotonic. For a wait it is the start. */
void sinks_deliver(struct vm *vm, struct sample *sample, enum measure measure, uint64_t time_ns, uint64_t amount);
/* For a Process that did not run, to the sinks that want those. */
void sinks_deliver_process(struct vm *vm, struct sample *sample, uint64_t time_ns, uint64_t length_ns);

/* process_sampler.c. The last two let go of the lock while they wait, for a few seconds at most. */
void process_sampler_follow(struct engine *engine, struct vm *vm, bool is_wanted);
/* Until the Processes of the sink's VMs have been found. */
void process_samplers_await(struct engine *engine, const struct sink *sink);
/* Until the sink has their samples up to now. */
void process_samplers_flush(struct engine *engine, const struct sink *sink);

/* waits.c */
void waits_follow(struct engine *engine, struct vm *vm, bool is_wanted);
void waits_begin(struct vm *vm, const struct sample *sample, const struct record_header *header);
void waits_end(struct engine *engine, struct vm *vm, const struct record_header *header);
/* Charges the waits that go on. Every record made before `until_ns` must have been finished. */
void waits_charge(struct engine *engine, struct vm *vm, uint64_t until_ns);
job_function waits_find_job;

/* allocations.c */
int allocations_prepare(struct engine *engine, struct error *error); /* without the lock */
void allocations_follow(struct engine *engine, struct vm *vm, bool is_wanted);
