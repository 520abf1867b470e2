/* A command that st-spyctl starts. It shares the terminal and runs as the user who called sudo. This process adopts
 * its orphans, so that a VM that a launcher leaves in the background is still ours to record. */
#pragma once

#include "util/log.h"

#include <sys/types.h>

enum launch_output {
    LAUNCH_SHARED,
    LAUNCH_TO_STDERR, /* standard output carries our result */
    LAUNCH_CAPTURED,  /* shown only if the command fails */
    LAUNCH_DETACHED,  /* captured, and with no input */
};

struct launch {
    pid_t pid; /* 0 until it is started */
    const char *name;
    pid_t unrelated_child; /* the private daemon, or 0 */
    int capture_fd;
    bool has_exited;
    bool was_interrupted; /* it exited after a signal to us, such as the Ctrl-C that reached both */
    int exit_status;      /* as a shell gives it */
};

/* Call it before anything is opened. A command gets the descriptors that were open then, and no others. */
void launch_note_inherited_descriptors(void);

int launch_start(struct launch *launch, char **command, enum launch_output output, pid_t unrelated_child,
                 struct error *error);

/* Collects the children that have ended. */
void launch_update(struct launch *launch);

/* Whether the command or anything that it started still runs. */
bool launch_has_processes(const struct launch *launch);

/* Returns the command's exit status if it ends by itself, and else 0. With `should_end`, or at a signal, all its
 * processes get TERM, but never KILL: an image may be saving itself. Otherwise this waits for the command, since a
 * fault or a limit of the profiler is no reason to end the user's program. */
int launch_finish(struct launch *launch, bool should_end);
