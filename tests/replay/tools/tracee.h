/* A real VM that this program starts itself, and then runs one instruction at a time. A failure ends the program. */
#pragma once

#include "cog/objects.h"
#include "cog/x86_64.h"
#include "daemon/symbolize/address_space.h"

struct tracee {
    struct cog_memory memory; /* first, so that its function can find the rest */
    pid_t pid;
    struct registers registers;
    struct spawner *spawner;
    struct address_space *space;
    struct cog_vm vm;
    struct cog_target target;
};

/* Runs `command` at full speed until it prints text that begins with `cue`. */
void tracee_start(struct tracee *tracee, char **command, const char *cue);

/* The heartbeat keeps real time, so to a VM that is stepped it would seem to beat all the time. */
void tracee_stop_heartbeat(const struct tracee *tracee);

/* False once the VM has quit. */
bool tracee_step(struct tracee *tracee);
void tracee_end(struct tracee *tracee);
