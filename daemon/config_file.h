/* Reads lines of `key = value`, as people write them. It knows no keys. */
#pragma once

#include "util/log.h"

struct config_setting {
    const char *key;   /* in lower case, with - for _, and without a leading -- */
    const char *value; /* without quotes; NULL after a key alone */
    unsigned line;
};

typedef int config_visitor(void *context, const struct config_setting *setting, struct error *error);

/* Stops at the first error, its own or the visitor's, and puts the file and the line before the message. */
int config_file_read(const char *path, config_visitor *visit, void *context, struct error *error);
