/* The queue between the engine and the disk. It encodes each VM's samples as they come, and holds the blocks until a
 * flush takes them. Its lock is never held during I/O. */
#pragma once

#include "daemon/model/sample.h"
#include "daemon/store/block.h"
#include "daemon/store/watch.h"

enum {
    /* Past this many bytes, a VM's samples are dropped unless it has less than INTAKE_VM_RESERVE queued. */
    INTAKE_QUEUE_LIMIT = 4 << 20,
    INTAKE_VM_RESERVE = 64 << 10,
    INTAKE_MAX_READINGS = 64, /* of one VM; past that the latest is replaced, and totals stay right */
    INTAKE_MAX_VMS = 2048,    /* with those that have ended and are not yet written */
};

struct intake;
struct method_queue;

struct segment_limits {
    uint64_t time_unit_ns, span_ns, entries, bytes;
};

/* It tells the watch of the samples that it drops. */
struct intake *intake_new(const struct segment_limits *limits, struct watch *watch);
void intake_free(struct intake *intake);

/* For the segments that are open, too. */
void intake_limit_size(struct intake *intake, uint64_t entries, uint64_t bytes);

/* Both return true when the queue is filling up, so that the next flush should come at once. */
bool intake_note_vm(struct intake *intake, const struct vm_info *vm);
bool intake_add_sample(struct intake *intake, const struct sample *sample);

void intake_add_counters(struct intake *intake, const struct vm_info *info);

/* The methods whose listings are still to be stored: see methods.h. */
struct method_queue *intake_methods(struct intake *intake);

struct intake_status {
    struct block_span queued, dropped;
};

/* `uid` may be ALL_USERS. */
struct intake_status intake_status(struct intake *intake, uint32_t uid);

/* What follows is for one thread at a time. */

/* Where a VM's next block goes. Only the flush touches it. */
struct segment_tail {
    int64_t row;
    uint64_t saved_bytes; /* by compression */
    struct buffer recent_names;
    struct activity minutes;
};

/* Where a VM's next counter readings go. Only the flush touches it. */
struct counter_tail {
    int64_t row;
    uint32_t uid, block_count;
    uint64_t start_ns, block_bytes;
    struct counter_reading last, last_minute;
    struct buffer minutes; /* up to `last_minute` */
};

struct queued_reading {
    struct counter_reading reading;
    uint32_t uid;
};

struct queued_readings {
    ARRAY(struct queued_reading) all;
};

struct queued_block {
    struct block block;
    uint32_t uid;
    bool is_stored;
    uint64_t segment_serial;
    int64_t row; /* of its segment, once it is stored */
};

struct queued_blocks {
    ARRAY(struct queued_block) all;
};

struct batch_item {
    struct vm_info info;
    bool is_changed;
    struct queued_blocks blocks;
    struct segment_tail *tail;
    struct intake_vm *vm;
    struct queued_readings readings;
    struct counter_tail *counter_tail;
    struct segment_tail tail_before; /* a copy, for when the write fails */
    uint64_t whole_from_ns;          /* the intake has dropped none of the VM's samples from this time on */
};

struct batch {
    ARRAY(struct batch_item) vms;
};

/* At most what writing all that is queued would add to the database. */
uint64_t intake_waiting_bytes(struct intake *intake);

/* Takes about that many bytes of what is queued, and at least one block. Returns whether any is left. */
bool intake_take(struct intake *intake, uint64_t bytes, struct batch *batch);

/* Takes only the blocks that go on with the segment in `row`. */
void intake_take_rest(struct intake *intake, int64_t row, struct batch *batch);

/* Frees the batch. Blocks that were not stored count as dropped, and their VMs begin new segments. */
void intake_finish(struct intake *intake, struct batch *batch, bool is_committed);

/* Frees a batch that could not be written, and queues its blocks again. Fails, and does nothing, if too much waits. */
bool intake_put_back(struct intake *intake, struct batch *batch);

/* Ends the open segment that is stored in `row`, or with 0 every open segment. Returns whether there was one. */
bool intake_end_segment(struct intake *intake, int64_t row);

/* For a new, empty database: every VM is written again, and begins a new segment. */
void intake_restart(struct intake *intake);
