/* Lists of labels, spelled KEY=VALUE,KEY=VALUE. A VM has the daemon's labels and its own, and its own win. */
#pragma once

#include <stdbool.h>

typedef void label_visitor(const char *key, const char *value, void *context);

/* Visits each key once. Entries with no key are passed over, since a VM's environment may hold anything. */
void labels_visit(const char *daemon_labels, const char *vm_labels, label_visitor *visit, void *context);

struct profile;
void labels_add_to_profile(const char *daemon_labels, const char *vm_labels, struct profile *profile);

/* `wanted` is one KEY=VALUE. */
bool labels_have(const char *daemon_labels, const char *vm_labels, const char *wanted);
