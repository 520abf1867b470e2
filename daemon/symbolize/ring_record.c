#include "daemon/symbolize/ring_record.h"

#include <string.h>

bool ring_record_parse(struct ring_record *record, const void *bytes, size_t size)
{
    const u8 *start = bytes;
    size_t at = sizeof *record->header;
    *record = (struct ring_record){.header = bytes};
    if (size < at + sizeof *record->stack)
        return size == at && (record->header->kind == RECORD_RESUME || record->header->kind == RECORD_FATE);
    if (record->header->flags & RECORD_HAS_OBJECT) {
        size -= sizeof record->object;
        memcpy(&record->object, start + size, sizeof record->object);
    }
    record->stack = (const void *)(start + at);
    record->walked_size = sizeof *record->stack + record->stack->item_bytes;
    at += (record->walked_size + sizeof(u64) - 1) & ~(sizeof(u64) - 1);
    record->kernel_frames = (const void *)(start + at);
    at += record->header->kernel_frames * sizeof(u64);
    if (!(record->header->flags & RECORD_HAS_NATIVE))
        return at <= size;

    if (size < at + sizeof *record->native)
        return false;
    record->native = (const void *)(start + at);
    record->inner_stack = start + at + sizeof *record->native;
    record->outer_stack = record->inner_stack + record->native->inner_size;
    return at + sizeof *record->native + record->native->inner_size + record->native->outer_size <= size;
}
