/* What the server's refusals have shown about single VMs. A lesson holds for its VM alone, since any user can run a VM
 * that the server refuses, and only for a while, since the server's settings change. */
#pragma once

#include "daemon/model/vm_info.h"
#include "util/array.h"
#include "util/clock.h"

#define LESSON_NS (600 * NS_PER_S)

struct lesson {
    char vm_id[VM_ID_SIZE];
    size_t max_stacks;   /* in one profile */
    long refused_status; /* the server gives this VM that status while it accepts others; or 0 */
    uint64_t until_ns;
};

/* A zeroed list is empty. Times are monotonic. */
struct lessons {
    ARRAY(struct lesson) all;
};

/* A VM with no lesson gets the defaults. */
struct lesson lessons_find(struct lessons *lessons, const char *vm_id, uint64_t now_ns);
void lessons_keep(struct lessons *lessons, const struct lesson *lesson, uint64_t now_ns);
void lessons_free(struct lessons *lessons);
