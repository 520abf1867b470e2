/* A copy of a sample that outlives the call that it came in. */
#pragma once

#include "daemon/model/sample.h"

struct kept_sample {
    struct sample sample; /* its VM's own texts are not copied */
    ARRAY(struct sample_frame) frames;
    ARRAY(struct profile_frame) details;
    ARRAY(char) texts;
};

/* `kept` starts as zeros, and its memory is reused. `leaf`, unless NULL, becomes the innermost frame. */
void kept_sample_set(struct kept_sample *kept, const struct sample *sample, const struct sample_frame *leaf);
void kept_sample_free(struct kept_sample *kept);
size_t kept_sample_bytes(const struct kept_sample *kept);
