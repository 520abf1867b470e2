/* A target tied to the processes that run now, so that it can follow them through exec and fork. It has no lock. */
#pragma once

#include "daemon/host/task.h"
#include "daemon/record/source.h"
#include "daemon/record/target.h"

struct selection {
    struct target target;
    const char *daemon_labels;
    struct task *ancestor; /* set where the target is a process and its descendants */
    uint64_t ancestor_start_ticks;
    uint64_t ancestor_gone_ns; /* when it was first seen to have exited */
    ARRAY(struct selection_id { char text[VM_ID_SIZE]; }) excluded;
};

/* Takes the target over. Fails, with the reason, if there is nothing to sample and the target cannot match later VMs.
 * Free the selection even after a failure. */
int selection_init(struct selection *selection, struct target *target, const struct recording_source *source,
                   struct error *error);
void selection_free(struct selection *selection);

/* This function and the next never block. */
bool selection_wants(struct selection *selection, const struct vm_info *vm);
/* Whether no more VMs can join, so that the target is over once those wanted so far have ended. */
bool selection_is_closed(struct selection *selection);

/* The running VMs that a recording of the target would begin with, as an array to free(). It never waits for one. */
struct vm_info *selection_list(const struct target *target, const struct recording_source *source, size_t *count);

/* The one running VM that a pid or id stands for. */
int selection_find_one(struct target *target, const struct recording_source *source, struct vm_info *vm,
                       struct error *error);

/* As engine_list_unexamined(), with the pids that the caller knows. */
struct unexamined *selection_unexamined(struct engine *engine, const struct caller *caller, size_t *count);
/* For a target that has no VM. Fails with -EAGAIN if that may be only because a process has not been examined. */
int selection_check_examined(const struct target *target, struct engine *engine, struct error *error);
