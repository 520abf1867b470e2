/* A target tied to the processes that run now, so that it can follow them through exec and fork. It has no lock. */
#pragma once

#include "daemon/host/task.h"
#include "daemon/record/source.h"
#include "daemon/record/target.h"

struct selection {
    struct target target;
    const char *daemon_labels;
    struct task *ancestor; /* where the target is a process and what is below it */
    uint64_t ancestor_start_ticks;
    uint64_t ancestor_gone_ns; /* when it was first seen to have exited */
    ARRAY(struct selection_id { char text[VM_ID_SIZE]; }) excluded;
};

/* Takes the target over. Fails with the reason why there is nothing to sample; a target that can match later VMs never
 * does. Free it also after a failure. */
int selection_init(struct selection *selection, struct target *target, const struct recording_source *source,
                   struct error *error);
void selection_free(struct selection *selection);

/* Neither blocks. */
bool selection_wants(struct selection *selection, const struct vm_info *vm);
/* Whether the target is over once the VMs that were wanted so far have ended. */
bool selection_is_closed(struct selection *selection);

/* The running VMs that a recording of the target would begin with, as an array to free(). It never waits for one. */
struct vm_info *selection_list(const struct target *target, const struct recording_source *source, size_t *count);

/* The one running VM that a pid or id stands for. */
int selection_find_one(struct target *target, const struct recording_source *source, struct vm_info *vm,
                       struct error *error);
