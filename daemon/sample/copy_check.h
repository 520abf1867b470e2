/* Tells from a kernel's machine code whether a timer interrupt can safely read user memory there.
 *
 * Linux 5.19 made copy_from_user_nofault() take the vmap lock, which the interrupted code may hold: the machine then
 * freezes. The fix, commit d319f344561d, branches around the lock, and is known by its new call of nmi_uaccess_okay().
 * Vendors have put both changes into kernels of other versions, so this follows the calls themselves. */
#pragma once

#include "bpf/records.h"

#include <stddef.h>

enum copy_verdict {
    COPY_UNKNOWN,
    COPY_IS_FIXED,
    COPY_TAKES_LOCK,
};

struct kernel_code {
    /* Returns how many bytes it has read from the start of the range. */
    size_t (*read)(void *context, u64 address, u8 *bytes, size_t size);
    /* Fills KERNEL_NAME_SIZE with the name of the function that holds the address, or leaves it empty. */
    void (*name)(void *context, u64 address, char *name);
    void *context;
};

/* A call of bpf_probe_read_user() must come soon after `start`, in the same function. */
enum copy_verdict copy_check(const struct kernel_code *code, u64 start);
