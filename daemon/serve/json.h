/* The pieces of JSON that several replies share. docs/api.md gives their shapes. */
#pragma once

#include "daemon/model/caller.h"

#include <cJSON.h>

/* Times and durations are written in seconds, to the millisecond. A time of 0 is null. */
void json_add_time(cJSON *object, const char *name, uint64_t ns);
void json_add_duration(cJSON *object, const char *name, uint64_t ns);

/* These round outwards, so that a range from one to the other misses no sample at its edges. */
void json_add_start(cJSON *object, const char *name, uint64_t ns);
void json_add_end(cJSON *object, const char *name, uint64_t ns);

void json_add_count(cJSON *object, const char *name, uint64_t count);
void json_add_samples(cJSON *object, const struct sample_counts *counts);
void json_add_labels(cJSON *object, const char *daemon_labels, const char *vm_labels);

/* Appends an empty object to `array`, and returns it. */
cJSON *json_append_object(cJSON *array);

cJSON *json_of_vm(const struct vm_info *vm, const char *daemon_labels, const struct caller *caller);
