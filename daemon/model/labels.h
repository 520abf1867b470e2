/* Lists of labels, spelled KEY=VALUE,KEY=VALUE. A VM has the daemon's labels and its own, and its own win. */
#pragma once

#include "daemon/model/vm_info.h"

#define SERVICE_NAME_KEY "service_name"

typedef void label_visitor(const char *key, const char *value, void *context);

/* Visits each key once. Entries with no key are passed over, since a VM's environment may hold anything. */
void labels_visit(const char *daemon_labels, const char *vm_labels, label_visitor *visit, void *context);

struct profile;
void labels_add_to_profile(const char *daemon_labels, const char *vm_labels, struct profile *profile);

/* The label service_name, or else "Shop" for /srv/Shop.image. To be freed. */
char *labels_service_name(const char *daemon_labels, const struct vm_info *vm);

/* `wanted` is one KEY=VALUE. The second is for the service_name that a VM has without a label. */
bool labels_have(const char *daemon_labels, const char *vm_labels, const char *wanted);
bool labels_imply(const char *daemon_labels, const struct vm_info *vm, const char *wanted);
