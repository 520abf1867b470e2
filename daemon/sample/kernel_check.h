/* Checks that the kernel programs can run here. If they cannot, the error says what to do about it. */
#pragma once

#include "daemon/sample/copy_check.h"
#include "util/log.h"

int kernel_check(bool allow_unsafe_kernel, struct error *error);

/* Whether reading user memory from a timer interrupt can deadlock a kernel. Where its code gives no verdict, uname's
 * `release` and `version` decide. */
bool kernel_is_unsafe(enum copy_verdict verdict, const char *release, const char *version);

/* Lockdown can begin at any time. It stops programs from being loaded, and leaves those alone that are. */
bool kernel_is_locked_down(void);

#define LOCKDOWN_REASON                                                                                                \
    "kernel lockdown is at 'confidentiality', which forbids BPF programs to read the kernel's memory; boot with "      \
    "lockdown=integrity or without lockdown"
