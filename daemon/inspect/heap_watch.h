/* Counts one VM's heap again and again for a time. Whenever it ends, it has the growth up to its last count. */
#pragma once

#include "daemon/inspect/heap_growth.h"
#include "daemon/inspect/inspection.h"

#include <pthread.h>

/* Fails as inspection_check_alive() does, or with -EAGAIN if the VM is stopped in a collection or the time ran out. */
int heap_count_take(struct heap_count *count, struct inspection *inspection, struct error *error);

#define STOPPED_IN_COLLECTION "the VM is stopped within a collection; let it go on for a moment, and try again"

enum watch_outcome {
    WATCH_UNDER_WAY,
    WATCH_COMPLETE,
    WATCH_STOPPED,
    WATCH_VM_ENDED,
    WATCH_FAILED,
};

struct heap_watch {
    struct inspection inspection; /* the caller opens it, and heap_watch_run() closes it */
    struct vm_info vm;
    uint64_t started_ns, duration_ns; /* steady time */

    pthread_mutex_t lock; /* other threads need it for what follows; it is never held while the VM is read */
    struct heap_growth growth;
    _Atomic enum watch_outcome outcome; /* this alone can be read without it */
    uint64_t ended_ns;
    int status; /* a negative errno, with `error`, if the VM ended or the watch failed */
    struct error error;
};

/* Call it once the inspection of the zeroed watch is open. */
void heap_watch_begin(struct heap_watch *watch, uint64_t duration_ns);

enum {
    WATCH_STOP = 1
};

/* Waits for about `ns`. Returns 0 to go on, WATCH_STOP to end with one more count, or a negative errno to end at once.
 */
typedef int watch_pause(void *context, uint64_t ns, struct error *error);

/* Returns when the watch has ended. The counts between the first and the last take at most a tenth of the time. */
void heap_watch_run(struct heap_watch *watch, watch_pause *pause, void *context);

void heap_watch_clear(struct heap_watch *watch);
