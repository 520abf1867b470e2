/* What to scrape, in the form of Prometheus's HTTP service discovery. Alloy gives each target a service_name, and in
 * Pyroscope that wins over a sample's own. So a service keeps its name only as a target of its own. */
#include "daemon/model/labels.h"
#include "daemon/push/services.h"
#include "daemon/record/selection.h"
#include "daemon/serve/reply.h"
#include "daemon/serve/routes.h"
#include "util/text.h"

#include <errno.h>

#define UNLISTED_SERVICE_NAME "smalltalk-unlisted"

/* A scraper turns a label __param_NAME into a parameter of the target's URL. */
static void add_target(cJSON *list, const char *address, const char *service, const char *parameter, const char *value)
{
    cJSON *group = cJSON_CreateObject();
    cJSON_AddItemToArray(list, group);
    cJSON_AddItemToObject(group, "targets", cJSON_CreateStringArray(&address, 1));
    cJSON *labels = cJSON_AddObjectToObject(group, "labels");
    cJSON_AddStringToObject(labels, SERVICE_NAME_KEY, service);
    cJSON_AddStringToObject(labels, "__param_labels", "push");
    cJSON_AddStringToObject(labels, parameter, value);
}

int route_get_pprof_targets(struct request *request)
{
    const char *host = request_header(request, "Host");
    if (!host)
        return error_set(&request->error, -EINVAL, "send a Host header, which becomes the address of the targets");
    AUTO_FREE char *address = text_clean(host);
    AUTO_SERVICES struct services services = {0};
    size_t count;
    struct target all = {.kind = TARGET_MATCHING, .caller = request->caller};
    AUTO_FREE struct vm_info *vms = selection_list(&all, &request->service->source, &count);
    services_list(&services, vms, count, request->service->labels);
    cJSON *list = cJSON_CreateArray();
    ARRAY_FOREACH (name, &services.names) {
        AUTO_FREE char *label = xasprintf(SERVICE_NAME_KEY "=%s", *name);
        add_target(list, address, *name, "__param_label", label);
    }
    if (services.has_unlisted)
        add_target(list, address, UNLISTED_SERVICE_NAME, "__param_unlisted", "1");
    return reply_json(request, 200, list);
}
