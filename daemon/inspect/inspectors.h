/* The inspectors that the engine starts by itself. */
#pragma once

#include "daemon/engine/for_inspectors.h"

extern const struct inspectors inspectors;

follower_function follow_processes, follow_allocations, follow_collections;
