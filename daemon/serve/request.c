#include "daemon/serve/request.h"

#include "daemon/host/account.h"
#include "daemon/host/stated_limits.h"
#include "daemon/record/recordings.h"
#include "util/clock.h"

#include <errno.h>
#include <microhttpd.h>

const char *request_header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

struct hangup request_hangup(const struct request *request)
{
    /* On the Unix socket, a client that has only shut down its sending side still gets its reply. On TCP that looks the
     * same as a client that has gone. */
    return (struct hangup){{
        {.fd = request->service->stop_fd, .events = POLLIN},
        {.fd = MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
         .events = request->caller.on_socket ? 0 : POLLRDHUP},
    }};
}

int hangup_wait(struct hangup *hangup, uint64_t ns, struct error *error)
{
    struct timespec timeout = timespec_of(ns);
    if (ppoll(hangup->events, COUNT_OF(hangup->events), &timeout, NULL) <= 0)
        return 0;
    return error_set(error, -ECANCELED, "%s",
                     hangup->events[0].revents ? "the daemon is stopping"
                                               : "the client closed its side of the connection");
}

int request_begin_query(struct request *request)
{
    if (!request->holds_query)
        request->holds_query = account_take(request->account, RESOURCE_QUERIES, LIMIT_QUERY_WAIT_SECONDS * NS_PER_S);
    if (request->holds_query)
        return 0;
    return error_set(&request->error, -EDQUOT,
                     "too many downloads and queries at once (at most %d a user, %d in all); try again shortly",
                     LIMIT_QUERIES_PER_USER, LIMIT_QUERIES);
}

void request_free(struct request *request)
{
    if (!request)
        return;
    if (request->response)
        MHD_destroy_response(request->response);
    if (request->holds_query)
        account_give_back(request->account, RESOURCE_QUERIES);
    if (request->recording)
        recordings_remove(request->service->recordings, request->recording);
    recording_unref(request->recording);
    parameters_free(&request->parameters);
    buffer_free(&request->body);
    free(request->argument);
    free(request);
}
