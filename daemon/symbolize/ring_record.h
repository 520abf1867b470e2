/* The parts of a record from the kernel (bpf/records.h). */
#pragma once

#include "bpf/records.h"

#include <stddef.h>

struct ring_record {
    const struct record_header *header;
    const struct cog_stack *stack; /* its items follow */
    size_t walked_size;
    const u64 *kernel_frames;
    const struct native_header *native; /* NULL if the pc was in generated code, or there was none */
    const u8 *inner_stack, *outer_stack;
    struct new_object object; /* zeros without RECORD_HAS_OBJECT */
};

static inline bool ring_record_begins_wait(const struct ring_record *record)
{
    return record->header->cause == CAUSE_BLOCKED || record->header->cause == CAUSE_PREEMPTED;
}

/* Splits up a sample, an anchor, or a RECORD_RESUME or RECORD_FATE, which have only their header. False if the sizes do
 * not add up. */
bool ring_record_parse(struct ring_record *record, const void *bytes, size_t size);
