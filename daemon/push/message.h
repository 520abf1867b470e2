/* The body of a request to Pyroscope's push.v1.PusherService, in JSON. */
#pragma once

#include "daemon/push/cursor.h"
#include "daemon/store/history.h"

/* Returns the body, to free(). The same host and cursor give the same profile id. */
char *message_make(const struct history_vm *vm, const char *host, const struct cursor *cursor,
                   const struct buffer *pprof);
