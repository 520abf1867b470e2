/* What the routes that read a running VM's heap have in common. */
#pragma once

#include "daemon/inspect/inspection.h"
#include "daemon/serve/request.h"

/* Opens the one VM that the route's path names, and counts the request among the caller's queries. The inspection
 * has LIMIT_HEAP_SECONDS. Close it even after a failure. */
int heap_access_open(struct inspection *inspection, struct request *request);
