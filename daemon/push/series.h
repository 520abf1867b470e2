/* The labels under which a fleet's server files a VM's samples, whether they are pushed or scraped. */
#pragma once

#include "daemon/model/vm_info.h"
#include "daemon/push/label_set.h"

enum {
    /* Pyroscope allows 30 labels, including __name__, the samples' own (3 at most) and the 5 that it adds for the
     * profile's type. */
    SERIES_MAX_PUSHED_LABELS = 21,
    /* A scraper adds some of its own, such as `job` and `instance`. */
    SERIES_MAX_SCRAPED_LABELS = 15,
};

/* Fills an empty set. */
void series_add_labels(struct label_set *set, const struct vm_info *vm, const char *daemon_labels, const char *host,
                       size_t limit);
