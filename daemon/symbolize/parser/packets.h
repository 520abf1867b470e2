/* Packets that carry descriptors, between the daemon, the spawner and a parser. */
#pragma once

#include <sys/types.h>

enum {
    MAX_PASSED_FDS = 4
};

/* Never waits. Those of `fds` that are -1 arrive as -1. Returns 0 or a negative errno. */
int packet_send(int socket, const void *bytes, size_t size, const int *fds, size_t fd_count);

/* Waits for a packet, and returns its size or a negative errno: -EPIPE at the end, -EMFILE if a descriptor found no
 * room. */
ssize_t packet_receive(int socket, void *bytes, size_t size, int *fds, size_t fd_count);
