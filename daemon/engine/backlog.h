/* The records of one VM that have left the ring but cannot be finished yet, oldest first. */
#pragma once

#include "daemon/host/account.h"
#include "daemon/symbolize/ring_record.h"
#include "util/buffer.h"

/* To begin one, zero it and give `bytes` its account and resource. */
struct backlog {
    struct buffer records; /* each after its size */
    size_t start;
    struct charge bytes;
    uint64_t pushed_ns; /* the time of the last record that was added */
    uint64_t moved_ns;  /* when a record last stopped waiting for a parser or a job */
};

static inline bool backlog_is_empty(const struct backlog *backlog)
{
    return backlog->records.size == 0;
}

void backlog_push(struct backlog *backlog, const void *record, size_t size);
/* The record lasts until the backlog changes. */
struct ring_record backlog_first(const struct backlog *backlog);
void backlog_pop(struct backlog *backlog);
/* An empty backlog keeps its room for a second, since new pages cost more than naming what is in them. */
void backlog_trim(struct backlog *backlog, uint64_t now_ns);
void backlog_clear(struct backlog *backlog);

bool backlog_has_older(const struct backlog *backlog, uint64_t time_ns);
