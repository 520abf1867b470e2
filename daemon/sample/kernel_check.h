/* Checks that the kernel programs can run here. If they cannot, the error says what to do about it. */
#pragma once

#include "util/log.h"

int kernel_check(bool allow_unsafe_kernel, struct error *error);

/* Whether reading user memory from a timer interrupt can deadlock this kernel. `release` and `version` are uname's. */
bool kernel_is_unsafe(const char *release, const char *version);
