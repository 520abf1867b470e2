/* Follows a watch of a VM's heap in short requests, so that the growth so far is here whatever becomes of the daemon.
 */
#pragma once

#include "client/api.h"

/* `heap_path` is the VM's heap route. `growth` is the last that came, or NULL, also after a failure. A watch that the
 * user or the VM's end cuts short is no failure, if it has a growth. */
int heap_watch_follow(struct connection *connection, const char *heap_path, uint64_t duration_ns, cJSON **growth,
                      struct error *error);
