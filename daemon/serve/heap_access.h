/* What the routes that read a running VM's heap have in common. */
#pragma once

#include "cog/heap/census.h"
#include "daemon/inspect/inspection.h"
#include "daemon/serve/json.h"
#include "daemon/serve/request.h"

/* Opens the one VM that the route's path names, and counts the request among the caller's queries. The inspection
 * has LIMIT_HEAP_SECONDS. Close it even after a failure. */
int heap_access_open(struct inspection *inspection, struct request *request);

/* A watch_pause, for a struct hangup. */
int heap_pause_until_hangup(void *hangup, uint64_t ns, struct error *error);

/* What every reply about a heap begins with. Its `notes` are empty. */
cJSON *heap_json_new(const struct request *request, const struct vm_info *vm, uint64_t time_ns,
                     struct cog_amount total);
