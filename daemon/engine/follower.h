/* A follower is a thread that reads one VM for as long as a sink needs it. The loop starts and stops it, and keeps the
 * VM's slot until it has ended. */
#pragma once

#include "bpf/records.h"
#include "daemon/discover/vm_handle.h"
#include "daemon/engine/mailbox.h"

#include <pthread.h>

enum follower_kind {
    FOLLOWER_PROCESSES,
    FOLLOWER_ALLOCATIONS,
    FOLLOWER_COLLECTIONS,
    FOLLOWER_KIND_COUNT,
};

struct follower;

/* The thread's work. If it returns before it is told to stop, it is not started again while the sinks stay. */
typedef void follower_function(struct follower *follower);

struct follower {
    struct message ended; /* first, so that its handler finds the rest */

    /* Constant. */
    struct engine *engine;
    struct vm_handle *vm;
    uint32_t payer;       /* the VM's, when the follower was started */
    struct vm_slot *slot; /* shared with the loop and the kernel: bpf/records.h says who writes what */
    follower_function *run;

    /* For followers.c alone. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_stopping, is_preparing;
    uint64_t flush_ns; /* until when a sink that leaves awaits its samples, or 0 */
};

/* All of these are for the follower's own thread. Times are monotonic. */

bool follower_goes_on(struct follower *follower);

/* False if it is to stop, or a sink that leaves cannot wait much longer for its last samples. */
bool follower_has_time(struct follower *follower);

/* Returns early when a sink is leaving and wants its last samples, unless `is_idle` says that there are none to give.
 * False if the follower is to stop. */
bool follower_sleep_until(struct follower *follower, uint64_t time_ns, bool is_idle);

/* Says that the follower is ready, and has delivered all samples before `until_ns`. */
void follower_note_progress(struct follower *follower, uint64_t until_ns);
