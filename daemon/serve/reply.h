/* Ways for a route to answer. Each takes over what it is given, and returns 0 or a negative errno. */
#pragma once

#include "daemon/serve/request.h"

#include <cJSON.h>
#include <stdio.h>

int reply_json(struct request *request, unsigned status, cJSON *json);
int reply_text(struct request *request, unsigned status, const char *content_type, char *text);
int reply_file(struct request *request, const char *content_type, int fd, uint64_t size);
int reply_no_content(struct request *request);

/* Answers with `request->error`, and the status that fits `code`, a negative errno. */
void reply_error(struct request *request, int code);

/* A body of unknown length, made while the client reads it. A client that reads slowly only holds up `write`. */
struct reply_stream {
    const char *content_type;
    /* Runs on a thread of its own, and may outlive the request. Once the client has gone,
     * writes fail. If it returns a negative errno, the client sees that the reply was cut short. */
    int (*write)(FILE *out, void *context);
    void (*free)(void *context); /* called in any case */
    void *context;
};

int reply_stream(struct request *request, const struct reply_stream *stream);

/* Adds a header to the answer that was just given. */
void reply_header(struct request *request, const char *name, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
