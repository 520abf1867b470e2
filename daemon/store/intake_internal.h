/* What the two sides of the intake share: the one that queues, and the one that makes batches. */
#pragma once

#include "daemon/store/encoder.h"
#include "daemon/store/intake.h"
#include "daemon/store/methods.h"
#include "util/map.h"

#include <pthread.h>

struct intake_vm {
    struct vm_info info;
    bool is_changed, has_row;
    struct encoder *encoder; /* of the open segment, if there is one */
    struct segment_methods *methods;
    uint64_t segment_serial, segment_start_ns, segment_entries, segment_bytes;
    uint64_t saved_bytes; /* of those, by the compression of the blocks that are written */
    struct queued_blocks queue;
    size_t queued_bytes; /* with the encoder's block */
    struct segment_tail tail;
    struct queued_readings readings;
    struct counter_tail counter_tail;
    uint64_t whole_from_ns;
};

struct indexed_vm {
    uint64_t id_hash;
    struct intake_vm *vm;
};

struct intake {
    pthread_mutex_t lock;
    struct segment_limits limits;
    struct watch *watch;
    struct method_queue *methods;
    uint64_t segment_count;
    ARRAY(struct indexed_vm) vms;
    size_t queued_bytes, ended_vms;
    struct map dropped_by_uid; /* a struct block_span each */
    uint64_t whole_from_ns;    /* of the VMs that have no place in `vms` */
};

/* None of these takes the lock. */

void intake_cut_block(struct intake_vm *vm);

/* Returns whether any block was lost. */
bool intake_free_blocks(struct intake *intake, struct intake_vm *vm, struct queued_blocks *blocks, bool is_committed);

/* Drops the VM's queued blocks, which cannot be decoded once an earlier block of their segment is lost. */
void intake_discard_queue(struct intake *intake, struct intake_vm *vm);

void intake_free_tail(struct segment_tail *tail);
void intake_free_vm(struct intake *intake, struct intake_vm *vm);
