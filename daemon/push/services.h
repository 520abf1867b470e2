/* The services that a scraper is told of, so that it scrapes each under its own name. */
#pragma once

#include "daemon/host/stated_limits.h"
#include "daemon/model/vm_info.h"
#include "util/array.h"

enum {
    /* Each takes one of the scraper's recordings, and for a moment two where its scrapes follow without a pause. */
    SERVICES_MAX_LISTED = LIMIT_RECORDINGS_PER_USER / 2 - 1,
};

/* A zeroed list is empty. */
struct services {
    ARRAY(char *) names;
    bool has_unlisted;
};

/* Where there are too many, users take turns, so that one user's VMs cannot crowd out another's. */
void services_list(struct services *services, const struct vm_info *vms, size_t count, const char *daemon_labels);
bool services_have(const struct services *services, const char *name);

void services_free(struct services *services);
#define AUTO_SERVICES __attribute__((cleanup(services_free)))
