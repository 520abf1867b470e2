/* Tells native code from the frames that st-spy makes up to say what a VM or a Process is doing. Both have the VM's
 * kinds, and other tools put native frames in brackets too, such as [unknown] and [vdso]. */
#pragma once

#include "profile/profile.h"

/* Stands for a stack that held only native frames. */
#define NAME_OF_NATIVE "[native code]"

/* The frame with this name, such as [scavenge] or [waiting], or NULL. */
const struct profile_frame *activity_frame_named(const char *name);

/* Machine code that is no method: that of the VM, its trampolines, a library or the kernel. */
bool frame_is_native(const struct profile_frame *frame);
