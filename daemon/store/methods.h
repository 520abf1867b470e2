/* The method versions of the segments that are being written, while their lines and texts are on the way to the store.
 *
 * A sample names a version by its number in the segment. The version's listing is read seconds later, perhaps after
 * the segment has ended, so it is written apart from the samples. */
#pragma once

#include "daemon/model/sample.h"
#include "daemon/symbolize/sources.h"

#include <pthread.h>

struct method_queue;
struct segment_methods;

/* The queue is guarded by `lock`, which is the intake's, so that a sample takes only one. */
struct method_queue *method_queue_new(pthread_mutex_t *lock);
void method_queue_free(struct method_queue *queue);

/* Call these with the lock. */

/* `serial` is never 0, and names the segment until it has a row. */
struct segment_methods *methods_begin(struct method_queue *queue, uint64_t serial, uint32_t uid);
/* The number of the frame's method, from 1. `weight` is 0 unless it is the sample's innermost Smalltalk frame. */
uint32_t methods_number(struct segment_methods *methods, const struct sample *sample, const struct sample_frame *frame,
                        uint64_t weight);
size_t methods_memory(const struct segment_methods *methods);
/* No sample follows, and `methods` is the queue's to free. */
void methods_end(struct method_queue *queue, struct segment_methods *methods);
/* The segment's first block has been stored in `row`, or with 0 never will be. */
void methods_set_row(struct method_queue *queue, uint64_t serial, int64_t row);
/* The rows that it knows mean nothing any more. */
void methods_forget_rows(struct method_queue *queue);

/* The rest take the lock themselves. */

/* Has the listings of that user's segments read now, and waits for them until that monotonic time. */
void methods_await(struct method_queue *queue, uint32_t uid, uint64_t deadline_ns);
/* Whether a later flush will have something to write, even if no sample comes. */
bool methods_are_awaited(struct method_queue *queue);
/* A new reference to a listing whose text waits for its turn, or NULL. */
struct method_source *methods_find(struct method_queue *queue, int64_t row, uint32_t number);

/* What the store has of one version. */
struct method_progress {
    bool has_record; /* of its lines, or of why there are none */
    enum cog_listing_fault fault;
    uint32_t tag;
    bool has_text;
};

struct read_method {
    uint32_t number;
    uint64_t name_hash, samples;
    struct method_source *source; /* held, and read */
    struct method_progress progress;
    size_t text_size; /* the writer sets it */
};

struct segment_work {
    struct segment_methods *methods;
    int64_t row; /* the writer sets it to 0 if the segment is gone */
    int64_t open_batch;
    uint32_t uid;
    uint64_t samples;
    bool is_last_chance;
    bool is_unfinished; /* the writer sets it where it ran out of room */
    ARRAY(struct read_method) read;
};

struct methods_work {
    ARRAY(struct segment_work) segments;
};

/* For one thread at a time. The writer brings each `progress` and `open_batch` up to date, and methods_finish() keeps
 * those if they were committed, and frees the work. */
struct methods_work methods_take(struct method_queue *queue);
void methods_finish(struct method_queue *queue, struct methods_work *work, bool is_committed);
