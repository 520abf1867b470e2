/* An annotation is the download of a profile with all details, from which download.c answers for one method. */
#include "daemon/serve/routes.h"
#include "profile/detail.h"

#include <errno.h>

/* `detail` is taken so that the query of a call tree can be sent as it is. */
static int ask_for_all_details(struct request *request)
{
    enum frame_detail details;
    if (!parameter_text(&request->parameters, "method"))
        return error_set(&request->error, -EINVAL, "say which method, as in method=Report%%3E%%3Erun");
    if (details_parse(&details, parameter_text(&request->parameters, "detail"), &request->error) < 0)
        return -EINVAL;
    ARRAY_FOREACH (parameter, &request->parameters.all) {
        if (strcmp(parameter->name, "detail") == 0) {
            free(parameter->value);
            parameter->value = xstrdup("all");
            return 0;
        }
    }
    parameters_add(&request->parameters, "detail", "all");
    return 0;
}

int route_get_annotation(struct request *request)
{
    return ask_for_all_details(request) ?: route_get_call_tree(request);
}

int route_get_recording_annotation(struct request *request)
{
    return ask_for_all_details(request) ?: route_get_recording_call_tree(request);
}
