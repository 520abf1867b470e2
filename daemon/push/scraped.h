/* A recording as a scraper should pass it on: with the labels and the depth of stack that the push would give it. */
#pragma once

#include "daemon/push/services.h"
#include "profile/group.h"

struct scraped_options {
    const char *daemon_labels, *host;
    struct group_keys by;            /* what becomes a label too */
    const struct services *left_out; /* other scrapes have these */
};

/* `vms` are the recording's. */
struct profile *scraped_profile(const struct profile *recorded, const struct vm_info *vms, size_t vm_count,
                                const struct scraped_options *options);
