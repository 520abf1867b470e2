/* Gathers a sink's samples into a profile. It has no lock of its own. */
#pragma once

#include "daemon/model/sample.h"

struct gatherer;

/* With `source_lines`, native frames keep their addresses until gatherer_finish() turns them into files, lines and
 * inlined calls. Without, they are function names, and stacks are fewer. */
struct gatherer *gatherer_new(enum profile_mode mode, uint32_t rate_hz, bool source_lines);
void gatherer_free(struct gatherer *gatherer);

/* Quick enough for a sink's callback. */
void gatherer_add(struct gatherer *gatherer, const struct sample *sample);

/* The memory that the gatherer holds. */
size_t gatherer_bytes(const struct gatherer *gatherer);

/* Frees the gatherer and returns its profile. With `source_lines` it waits for debug information to be read. */
struct profile *gatherer_finish(struct gatherer *gatherer);
