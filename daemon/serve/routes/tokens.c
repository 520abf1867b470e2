#include "daemon/serve/tokens.h"

#include "daemon/serve/json.h"
#include "daemon/serve/reply.h"
#include "daemon/serve/routes.h"
#include "util/clock.h"

#include <errno.h>

enum {
    DEFAULT_LIFETIME_SECONDS = 24 * 60 * 60,
};

static int refuse_without_tcp(struct request *request)
{
    return error_set(&request->error, -EBUSY,
                     "this daemon does not listen on TCP, so it has no page and no tokens; run st-spyd as a service, "
                     "with --listen 127.0.0.1:8710");
}

int route_mint_token(struct request *request)
{
    const struct service *service = request->service;
    if (!service->tokens)
        return refuse_without_tcp(request);
    struct token_claims claims = {.uid = request->caller.uid};
    if (parameter_flag(&request->parameters, "read_only", &claims.read_only, &request->error) < 0)
        return -EINVAL;
    const char *lifetime = parameter_text(&request->parameters, "lifetime");
    if (!lifetime || strcmp(lifetime, "never") != 0) {
        uint64_t lifetime_ns = DEFAULT_LIFETIME_SECONDS * NS_PER_S;
        if (parameter_duration(&request->parameters, "lifetime", NS_PER_S, DURATION_MAX_NS, &lifetime_ns,
                               &request->error) < 0)
            return -EINVAL;
        claims.expires_s = (unix_ns() + lifetime_ns + NS_PER_S - 1) / NS_PER_S;
    }

    AUTO_FREE char *token = NULL;
    if (tokens_mint(service->tokens, &claims, &token, &request->error) < 0)
        return -EIO;
    AUTO_FREE char *url = xasprintf("%s#token=%s", service->url, token);
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "token", token);
    json_add_count(json, "uid", claims.uid);
    cJSON_AddBoolToObject(json, "read_only", claims.read_only);
    if (claims.expires_s)
        json_add_count(json, "expires", claims.expires_s);
    else
        cJSON_AddNullToObject(json, "expires");
    cJSON_AddStringToObject(json, "url", url);
    return reply_json(request, 201, json);
}

int route_revoke_tokens(struct request *request)
{
    if (!request->service->tokens)
        return refuse_without_tcp(request);
    if (tokens_revoke(request->service->tokens, request->caller.uid, &request->error) < 0)
        return -EIO;
    return reply_no_content(request);
}
