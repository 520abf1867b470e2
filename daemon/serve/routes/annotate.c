/* An annotation is the download of a profile with all details, from which download.c answers for one method. */
#include "daemon/serve/download.h"
#include "daemon/serve/routes.h"
#include "profile/detail.h"

#include <errno.h>

/* `detail` only says which names the patterns see, so that a call tree's query selects the same samples here. */
static int ask_for_all_details(struct request *request)
{
    enum frame_detail details = DETAIL_ALL;
    if (!parameter_text(&request->parameters, "method"))
        return error_set(&request->error, -EINVAL, "say which method, as in method=Report%%3E%%3Erun");
    if (details_parse_with_class(&details, parameter_text(&request->parameters, "detail"), &request->error) < 0)
        return -EINVAL;
    parameters_add(&request->parameters, SEEN_DETAILS_PARAMETER, details_format(details).text);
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
