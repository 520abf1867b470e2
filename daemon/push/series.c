#include "daemon/push/series.h"

#include "daemon/model/labels.h"

void series_add_labels(struct label_set *set, const struct vm_info *vm, const char *daemon_labels, const char *host,
                       size_t limit)
{
    AUTO_FREE char *service = labels_service_name(daemon_labels, vm);
    label_set_add(set, SERVICE_NAME_KEY, service);
    label_set_add(set, "host", host);
    label_set_add(set, "image", vm->image);
    label_set_add(set, "container", vm->container);
    label_set_add(set, "user", vm->user);
    label_set_add_chosen(set, daemon_labels, vm->labels, "host image container user vm thread process", limit);
}
