/* Stands in for the kernel, the parsers and the VM, so that the real engine runs without privileges. The test's own
 * process is the one VM. */
#pragma once

#include <stddef.h>

/* Call it before engine_new(). A tape that is missing or damaged ends the program. */
void player_open(const char *path);
void player_close(void);

/* The ring gives the tape's records, `batch` at each drain. Returns once it has given them all. */
void player_play(size_t batch);
