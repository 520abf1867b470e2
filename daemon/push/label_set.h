/* Labels under the rules that Prometheus and Pyroscope share: names of letters, digits and _, each once. */
#pragma once

#include "util/array.h"

struct named_value {
    char *name, *value;
};

/* A zeroed set is empty. */
struct label_set {
    ARRAY(struct named_value) all;
};

/* Does nothing if the value is empty or the name is taken. */
void label_set_add(struct label_set *set, const char *name, const char *value);

/* Adds the labels of --label and ST_SPY_LABELS, until the set holds `limit`. Characters that a name may not have become
 * _. A key gets label_ in front if it is among the words of `reserved` or does not begin with a letter. If `reserved`
 * is NULL, every key does. */
void label_set_add_chosen(struct label_set *set, const char *daemon_labels, const char *vm_labels, const char *reserved,
                          size_t limit);

void label_set_free(struct label_set *set);
#define AUTO_LABEL_SET __attribute__((cleanup(label_set_free)))
