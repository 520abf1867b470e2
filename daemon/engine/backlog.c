#include "daemon/engine/backlog.h"

#include "util/clock.h"

#include <string.h>

#define KEEP_ROOM_NS NS_PER_S

static size_t aligned(size_t size)
{
    return (size + sizeof size - 1) & ~(sizeof size - 1);
}

void backlog_push(struct backlog *backlog, const void *record, size_t size)
{
    static const char padding[sizeof size];
    struct buffer *records = &backlog->records;
    /* A backlog may never run empty, so the room of finished records is reused. */
    if (backlog->start > records->size / 2) {
        records->size -= backlog->start;
        memmove(records->data, records->data + backlog->start, records->size);
        backlog->start = 0;
    }
    buffer_append(records, &size, sizeof size);
    buffer_append(records, record, size);
    buffer_append(records, padding, aligned(size) - size);
    charge_set(&backlog->bytes, records->size - backlog->start);
    backlog->pushed_ns = ((const struct record_header *)record)->time_ns;
}

static const size_t *first_size(const struct backlog *backlog)
{
    return (const void *)(backlog->records.data + backlog->start);
}

struct ring_record backlog_first(const struct backlog *backlog)
{
    struct ring_record record;
    ring_record_parse(&record, first_size(backlog) + 1, *first_size(backlog));
    return record;
}

void backlog_pop(struct backlog *backlog)
{
    backlog->start += sizeof(size_t) + aligned(*first_size(backlog));
    charge_set(&backlog->bytes, backlog->records.size - backlog->start);
    if (backlog->start == backlog->records.size)
        backlog->start = backlog->records.size = 0;
}

void backlog_trim(struct backlog *backlog, uint64_t now_ns)
{
    if (backlog_is_empty(backlog) && now_ns > backlog->pushed_ns + KEEP_ROOM_NS)
        backlog_clear(backlog);
}

void backlog_clear(struct backlog *backlog)
{
    buffer_free(&backlog->records);
    backlog->start = 0;
    charge_set(&backlog->bytes, 0);
}

bool backlog_has_older(const struct backlog *backlog, uint64_t time_ns)
{
    return !backlog_is_empty(backlog) && backlog_first(backlog).header->time_ns < time_ns;
}
