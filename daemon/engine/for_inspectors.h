/* The engine as inspect/ sees it. Inspectors block on a VM's memory, so they run on other threads than the loop, read
 * through a handle, and bring their results to the loop in messages. As in engine.h, each call waits for its answer. */
#pragma once

#include "cog/names.h"
#include "daemon/discover/vm_handle.h"
#include "daemon/engine/engine.h"
#include "daemon/engine/follower.h"
#include "daemon/host/jobs.h"
#include "daemon/sample/sampler.h"
#include "daemon/symbolize/ring_record.h"
#include "daemon/symbolize/spawner.h"

/* What the engine starts when sinks want more than its timers give. */
struct inspectors {
    follower_function *followers[FOLLOWER_KIND_COUNT];
    /* Runs as a job, and calls engine_note_wait() for each of the VM's threads that is off the CPU. */
    void (*find_waits)(struct engine *engine, uint32_t payer, const char *vm_id);
};

/* These never change. Of the sampler, use only what is safe from any thread. */
struct sampler *engine_sampler(const struct engine *engine);
struct jobs *engine_jobs(const struct engine *engine);
struct accounts *engine_accounts(const struct engine *engine);
struct spawner *engine_spawner(const struct engine *engine);

/* A VM as the loop knew it at one moment. */
struct vm_view {
    struct vm_handle *handle; /* held: release it */
    struct vm_info info;
    struct task_stamp stamp; /* the process's, while it belonged to `info.uid` */
    struct cog_target target;
    uint32_t smalltalk_tid;
    bool has_started;          /* the kernel side has seen it run Smalltalk, and so knows on which thread */
    enum frame_detail details; /* that any of its sinks wants */
};

/* Whose VMs are meant, and who is charged. For a request, both are the caller. Work that the daemon does for a VM by
 * itself is charged to the VM's payer. */
struct asker {
    uint32_t viewer, payer;
};

/* Checks the VM's owner first. Fails with -ESRCH if the viewer sees no such running VM. With `needs_image` it first has
 * the image read, and fails with -EBUSY if that is not loaded yet, or with -ETIMEDOUT. */
int engine_view_vm(struct engine *engine, struct asker asker, const char *vm_id, bool needs_image,
                   struct vm_view *view);

/* Where the VM's methods' texts can be asked for (symbolize/sources.h); release it. NULL if the VM has ended or changed
 * its owner. */
struct vm_sources *engine_hold_sources(struct engine *engine, const struct vm_view *view);

void engine_note_smalltalk_thread(struct engine *engine, const struct vm_view *view, uint32_t tid);

/* For the follower of collections. The VM's objects are then not followed, until another sink asks for that. */
void engine_note_probes_failure(const struct follower *follower, const char *reason);

/* The stack of a thread that is off the CPU, in the form of a record from the ring. */
struct thread_snapshot {
    struct ring_record record;
    const struct cog_frames *smalltalk;
    bool is_runnable;
};

/* The callback runs on the loop, and the sample has no weight. */
typedef void sample_callback(void *context, const struct sample *sample);

/* Both finish the snapshot like any record, and fail with -ESRCH if the VM has ended. The second keeps it as the stack
 * of the thread's wait. */
int engine_name_snapshot(struct engine *engine, const struct vm_view *view, const struct thread_snapshot *snapshot,
                         sample_callback *callback, void *context);
int engine_note_wait(struct engine *engine, const struct vm_view *view, const struct thread_snapshot *snapshot);

/* The samples of the Processes that did not run in one stretch of time. */
struct process_delivery {
    size_t count;
    /* It runs on the loop. The sample has its frames, its flags and the Process's part of its track. */
    struct sample (*sample_at)(void *context, size_t index);
    void *context;
    const char *thread_name;
    uint64_t start_ns, end_ns;             /* monotonic */
    const struct process_reading *reading; /* or NULL */

    /* The answer. */
    uint64_t loop_ns;          /* what the delivery cost the loop */
    uint32_t sharers;          /* of the host's budget for reading Processes, this VM may take one part in so many */
    enum frame_detail details; /* that the sinks for Processes want */
};

void engine_deliver_processes(struct engine *engine, const struct vm_view *view, struct process_delivery *delivery);
