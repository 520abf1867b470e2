/* Stands in for the VM's machine code, none of which may enter a fixture. */
#pragma once

#include "tests/replay/tools/tracee.h"
#include "util/map.h"

bool is_machine_code(const struct tracee *tracee, u64 address);

/* For a read of machine code: adds to `words`, which is by address, what the walker can learn from it. That is the
 * headers of methods and inline caches, and one fixed encoding for each kind of instruction that it tests for. */
void scrub_code(struct tracee *tracee, struct map *words, u64 address, size_t size);
