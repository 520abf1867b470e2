/* Serves one profile and a viewer's files on 127.0.0.1, at /SECRET/NAME. Other users of the host can connect, so the
 * secret is what keeps them out. */
#pragma once

#include "util/log.h"

#include <stdint.h>

#define SERVED_PROFILE_NAME "profile.json"

struct file_server {
    uint16_t port;      /* 0 takes a free one, and is then filled in */
    const char *folder; /* may be NULL */
    int profile_fd;
    const char *allowed_origin; /* of a page elsewhere that may fetch the profile; or NULL */

    char secret[33];
    struct MHD_Daemon *daemon;
};

int file_server_start(struct file_server *server, struct error *error);
void file_server_stop(struct file_server *server);
