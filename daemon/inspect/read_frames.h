/* The frames of Processes that were read from the heap, as a sample has them. */
#pragma once

#include "cog/heap/processes.h"
#include "daemon/model/sample.h"

/* How many serials the frames of this reading can take, counted from any `first_serial`. */
uint64_t read_frames_serial_count(const struct cog_processes *read);

/* The result points into `read` and to `storage`. A frame that has no site says that its details are unknown. */
struct sample_frame read_frame(const struct cog_processes *read, struct cog_process_frame frame, uint64_t first_serial,
                               struct profile_frame *storage);

/* The same for a mark such as [truncated], whose name must be a literal. */
struct sample_frame read_missing_frame(const char *name, struct profile_frame *storage);

/* Has the next readings keep what these details need. */
void read_frames_want(struct cog_processes *processes, enum frame_detail details);
