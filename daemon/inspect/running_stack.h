/* One stack of the thread that runs Smalltalk, whether it is on a CPU or not. */
#pragma once

#include "daemon/inspect/inspection.h"
#include "util/array.h"

struct running_frame {
    struct profile_frame frame;  /* its name, its kind and the details that were asked for; it owns their texts */
    const struct cog_code *code; /* held; NULL unless those details need it */
};

/* A zeroed stack is empty. */
struct running_stack {
    ARRAY(struct running_frame) frames; /* the root first */
    size_t smalltalk_count;             /* those that follow are native */
    char *process_name;
    uint32_t process_id, priority; /* priority 0: it was in no Process */
    bool is_incomplete;
};

/* Returns false if no sample of the thread could be had. */
bool running_stack_take(struct running_stack *stack, struct inspection *inspection, enum frame_detail details);
void running_stack_free(struct running_stack *stack);
