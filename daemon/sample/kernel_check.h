/* Says why the kernel programs cannot run here, in terms of the cure. */
#pragma once

#include "util/log.h"

int kernel_check(bool allow_unsafe_kernel, struct error *error);

/* Whether reading user memory from a timer interrupt can deadlock this kernel. `release` and `version` are uname's. */
bool kernel_is_unsafe(const char *release, const char *version);
