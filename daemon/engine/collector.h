/* Gathers a sink's samples into a profile. It has no lock of its own. */
#pragma once

#include "daemon/engine/sample.h"

struct collector;

/* With `source_lines`, native frames keep their addresses until collector_finish() turns them into files, lines and
 * inlined calls. Without, they are function names, and stacks are fewer. */
struct collector *collector_new(enum profile_mode mode, uint32_t rate_hz, bool source_lines);
void collector_free(struct collector *collector);

/* Quick enough for a sink's callback. */
void collector_add(struct collector *collector, const struct sample *sample);

/* What has been gathered so far. */
struct profile *collector_profile(struct collector *collector);

/* Frees the collector and returns its profile. With `source_lines` it waits for debug information to be read, so call
 * it outside the engine's lock. */
struct profile *collector_finish(struct collector *collector);
