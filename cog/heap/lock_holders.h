/* Joins what the Processes of a reading wait for with what they hold. */
#pragma once

#include "cog/heap/processes.h"

struct cog_eras cog_reading_eras(const struct cog_processes *processes);

/* An old Process is read once, but what it waits for or holds may have moved since. This reads again those to which
 * that matters, and first those whose addresses are keys of `urgent`. With `checks_all` it goes on to all that may have
 * run. It does as much as fits before the next collection. */
void cog_lock_holders_catch_up(struct cog_processes *processes, const struct map *urgent, bool checks_all);

/* Only a sample shows the stack of the running Process. `names` are those of its Smalltalk frames, innermost first. */
void cog_lock_holders_read_running(struct cog_processes *processes, struct cog_process *running,
                                   const char *const *names, u32 count);

/* Sets each Process's `holder`. Returns false if one that waits for a lock lacks it only because objects moved. */
bool cog_lock_holders_join(struct cog_processes *processes);

/* Whether all that each Process holds is known from the last refresh. */
bool cog_lock_holders_are_all_known(const struct cog_processes *processes);
