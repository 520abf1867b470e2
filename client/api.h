/* Requests to the daemon's HTTP API, one at a time.
 *
 * A refusal gives the daemon's own message, with -ENOENT for 404, -ENOEXEC for 422, -EDQUOT for 429, -EAGAIN for
 * 503 and -EREMOTEIO for the others.
 * A request that a signal cuts short gives -EINTR. */
#pragma once

#include "client/connection.h"
#include "client/json.h"
#include "util/buffer.h"

#include <stdio.h>

/* `path` follows /api/v1/. `query` may be NULL, and so may `reply`. */
int api_call(struct connection *connection, const char *method, const char *path, const struct buffer *query,
             cJSON **reply, struct error *error);

/* Streams a GET into `out`. A failure to write gives -ECANCELED and no message. */
int api_download(struct connection *connection, const char *path, const struct buffer *query, FILE *out,
                 struct error *error);

/* Whether a call failed in a way that the network or a tunnel may be to blame for, and not the daemon. */
bool api_may_be_back(const struct connection *connection, int result);

/* A header of the last reply, or NULL. `index` counts those of one name. It lasts until the next call. */
const char *api_header(struct connection *connection, const char *name, size_t index);

/* Tells the user the notes of the last reply. */
void api_log_notes(struct connection *connection);

/* A reply of server-sent events, each a line of JSON. */
struct api_stream;

struct api_stream *api_stream_open(struct connection *connection, const char *path, const struct buffer *query);
void api_stream_close(struct api_stream *stream);

/* Waits a moment for an event, or for input on `wake_fd` unless that is -1. Returns 1 with the event, 0 without one,
 * or a negative errno, also when the stream has ended. */
int api_stream_next(struct api_stream *stream, int wake_fd, cJSON **event, struct error *error);
