/* Decides whether a request is answered at all, and for whom. */
#pragma once

#include "daemon/serve/request.h"

/* Refuses what another site's page makes a browser send. Either header may be NULL. Returns 0 or -EPERM. */
int access_check_site(const struct service *service, const char *host, const char *origin, bool on_socket,
                      struct error *error);

/* Fills in the caller of a request on TCP from its token. Returns 0 or -EKEYREJECTED. */
int access_check_token(struct request *request);

/* Whether the caller may use the request's route. Returns 0 or -EPERM. */
int access_check_route(struct request *request);
