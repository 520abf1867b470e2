/* Whatever takes samples from the engine: a recording, a `top`, or history. */
#pragma once

#include "daemon/model/sample.h"
#include "util/clock.h"

/* The engine sleeps for at most a second, so after this long without a step it was frozen or held up. */
#define FROZEN_NS (3 * NS_PER_S)

enum {
    PROCESS_READING_RATE_HZ = 20 /* at most, for the Smalltalk Processes that do not run */
};

/* One look at all the Smalltalk Processes of a VM. */
struct process_reading {
    uint64_t period_ns;           /* longer than PROCESS_READING_RATE_HZ says where the CPU budget requires it */
    bool is_past_limit;           /* Processes, frames or names were left out */
    uint32_t processes, left_out; /* that are known to be alive; of those, how many the reading lacks */
    uint32_t maybe_left_out;      /* more that it lacks, which are suspended or have terminated */
    bool may_lack_more;           /* the heap was not all walked */
    const char *failure;          /* why this VM's Processes can never be read, or NULL */
};

/* Callbacks run on the engine's loop, so they must not block or call the engine. All but `wants` may be NULL. */
#define SINK_PATIENCE_NS (3 * NS_PER_S)

struct sink {
    enum profile_mode mode;
    uint32_t rate_hz;
    uint32_t viewer; /* it gets only what this user may see */
    bool takes_stack_serials;
    bool is_patient; /* its samples may come up to SINK_PATIENCE_NS late, unless someone asks the engine */
    /* enum frame_detail. With DETAIL_LINE every Smalltalk frame has its pc; else that is sure only of the innermost. */
    uint8_t details;
    uint64_t joined_ns; /* the engine sets it */
    /* Asked when a VM or the sink is new, and again when the VM's image or owner changes, until it says yes. */
    bool (*wants)(struct sink *sink, const struct vm_info *vm);
    /* A wanted VM appeared, changed or ended (`ended_ns` is set, and no sample follows). Only this callback is still
     * called once the VM has passed to a user whom the viewer may not see. */
    void (*on_vm)(struct sink *sink, const struct vm_info *vm);
    void (*on_sample)(struct sink *sink, const struct sample *sample);
    /* The loop has read the samples up to that steady time. It does so at least once a second, unless it is held up. */
    void (*on_step)(struct sink *sink, uint64_t time_ns);
    /* `vm->counters` has a new reading. That happens about every `counters_interval_ns`, or every second if that is 0;
     * less often with many VMs. */
    void (*on_counters)(struct sink *sink, const struct vm_info *vm, const struct cog_last_collection *last);
    uint64_t counters_interval_ns;
    /* A sink in wall mode that sets this callback also gets samples of the Processes that do not run, and each
     * Process's stack ends in a marker of its state. The call comes after the samples of a reading. */
    void (*on_process_reading)(struct sink *sink, const struct process_reading *reading);
    /* A sink in retained mode needs these two. The first tells what has become of the object of an earlier sample,
     * maybe one that the sink never got; an id of 0 means all of that VM's. The second comes at most once for a VM. */
    void (*on_fate)(struct sink *sink, const struct vm_info *vm, uint64_t object_id, enum cog_fate fate);
    void (*on_unfollowable)(struct sink *sink, const struct vm_info *vm, const char *reason);
};

static inline uint64_t sink_period_ns(const struct sink *sink)
{
    return NS_PER_S / sink->rate_hz;
}
