/* The uprobes on one VM's collector, with the table of the objects that they follow (cog/following.h). They patch that
 * process alone. Setting and removing them takes tens of milliseconds for each, so do neither on the loop. */
#pragma once

#include "cog/objects.h"
#include "daemon/host/task.h"
#include "daemon/sample/sampler.h"
#include "daemon/symbolize/binary.h"

enum {
    COLLECTOR_PROBE_DESCRIPTORS = 2 * COG_COLLECTOR_STEPS + 1
};

struct collector_probes {
    /* The caller sets these. */
    const struct sampler *sampler; /* with SAMPLER_FATES */
    const struct vm_slot *slot;

    struct bpf_link *links[COG_COLLECTOR_STEPS];
};

/* The build must have the symbols for COG_FOR_FOLLOWING. Remove them after a failure too. */
int collector_probes_set(struct collector_probes *probes, const struct task *task, const struct binary *binary,
                         const struct cog_vm *cog, struct error *error);
void collector_probes_remove(struct collector_probes *probes);
