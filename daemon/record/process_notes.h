/* What a profile says of how its Smalltalk Processes were read. */
#pragma once

#include "daemon/model/sink.h"
#include "daemon/record/note_list.h"
#include "util/log.h"

/* A zeroed struct has no notes. */
struct process_notes {
    uint64_t readings, periods_ns, longest_period_ns;
    uint64_t partial_readings;
    struct process_reading worst; /* the one that left out most */
    uint32_t most_maybe_left_out;
    bool is_past_limit, may_lack_more;
    struct error failure;
};

void process_notes_add(struct process_notes *notes, const struct process_reading *reading);
void process_notes_list(const struct process_notes *notes, bool has_stopped, note_list *list);
