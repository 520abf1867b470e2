/* What a recording says about itself: which VMs came and went, and what it lacks. */
#pragma once

#include "daemon/record/recording.h"

/* The VMs that started or ended before `since_ns` go unmentioned. Pids are those that `caller` knows. */
note_list notes_of_recording(const struct recording_progress *progress, const struct caller *caller, uint64_t since_ns);
