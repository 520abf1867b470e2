/* Gathers a sink's samples into a profile. It has no lock of its own. */
#pragma once

#include "daemon/model/sample.h"

struct gatherer;
struct method_source;

/* With `source_lines`, native frames keep their addresses until gatherer_finish() turns them into files, lines and
 * inlined calls. Without, they are function names, and stacks are fewer. */
struct gatherer *gatherer_new(enum profile_mode mode, uint32_t rate_hz, bool source_lines);
void gatherer_free(struct gatherer *gatherer);

/* Call it before the first sample. Without it, frames keep no details. */
void gatherer_keep_details(struct gatherer *gatherer, enum frame_detail details);

/* Quick enough for a sink's callback. */
void gatherer_add(struct gatherer *gatherer, const struct sample *sample);

/* The same in two steps, for a sample that may never be added. */
struct profile_sample gatherer_place(struct gatherer *gatherer, const struct sample *sample);
void gatherer_add_placed(struct gatherer *gatherer, const struct profile_sample *placed);

/* The memory that the gatherer holds. */
size_t gatherer_bytes(const struct gatherer *gatherer);

/* Frees the gatherer and returns its profile. With `source_lines` it waits for debug information to be read. For blocks
 * and lines it waits for their methods' texts: up to 5 s then, and otherwise 1 s. */
struct profile *gatherer_finish(struct gatherer *gatherer);

/* The same without any waiting, so the frames stay as they were sampled. `*sources` is NULL if they need no texts, and
 * otherwise has an entry for each, which is held or NULL. */
struct profile *gatherer_finish_unplaced(struct gatherer *gatherer, struct method_source ***sources);
