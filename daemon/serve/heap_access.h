/* What the routes that read a running VM's heap have in common. */
#pragma once

#include "daemon/inspect/inspection.h"
#include "daemon/serve/request.h"

/* Opens the one VM that the route's path names, as one of the caller's queries. Close it also after a failure. */
int heap_access_open(struct inspection *inspection, struct request *request);

/* Gives the next dump or count its full time. */
void heap_access_renew(struct inspection *inspection, const struct request *request);
