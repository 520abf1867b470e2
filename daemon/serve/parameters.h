/* A request's parameters, from its query string and its body. Errors are -EINVAL, and name the parameter. */
#pragma once

#include "util/array.h"
#include "util/clock.h"
#include "util/log.h"

#include <stdint.h>

struct parameter {
    char *name, *value;
};

/* A century, the most that util/duration.h reads. */
#define DURATION_MAX_NS (NS_PER_S * 86400 * 36500)

/* A zeroed list is empty. */
struct parameters {
    ARRAY(struct parameter) all;
};

/* An empty value counts as absent. */
void parameters_add(struct parameters *parameters, const char *name, const char *value);
/* The body is a flat JSON object or a form. */
int parameters_add_body(struct parameters *parameters, const char *body, size_t size, struct error *error);
void parameters_free(struct parameters *parameters);

/* Refuses repeats, and names that are not among the words of `known`. */
int parameters_check(const struct parameters *parameters, const char *known, struct error *error);

/* NULL if the parameter is absent. */
const char *parameter_text(const struct parameters *parameters, const char *name);

/* These leave the value as it is if the parameter is absent. */
int parameter_flag(const struct parameters *parameters, const char *name, bool *value, struct error *error);
int parameter_number(const struct parameters *parameters, const char *name, uint32_t min, uint32_t max, uint32_t *value,
                     struct error *error);
int parameter_duration(const struct parameters *parameters, const char *name, uint64_t min_ns, uint64_t max_ns,
                       uint64_t *value_ns, struct error *error);
