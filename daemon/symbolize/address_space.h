/* The code that one process had mapped at one moment. */
#pragma once

#include "daemon/symbolize/binary.h"

struct mapping {
    u64 start, end, bias;
    struct binary *binary; /* held; NULL for generated code */
};

struct address_space {
    u64 taken_ns;                   /* everything mapped before this time is listed */
    ARRAY(struct mapping) mappings; /* ascending */
};

void address_space_free(struct address_space *space);
const struct mapping *address_space_find(const struct address_space *space, u64 address);

/* The first mapping of a VM's own code, or NULL. */
const struct mapping *address_space_vm(const struct address_space *space);
