/* The stand-in's heap and globals, made in this process and never run. It is apart from the tests, because the stand-in
 * and cog/ each spell out the layouts. */
#pragma once

#include <stdint.h>

/* Returns the address of the Process that was made last, which is runnable. */
uintptr_t still_vm_create(void);
