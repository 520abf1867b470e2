#include "daemon/symbolize/parser/packets.h"

#include "util/memory.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

/* A packet begins with a byte that has a bit for each descriptor that is there. */
struct packet {
    uint8_t present;
    struct iovec parts[2];
    struct msghdr message;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(MAX_PASSED_FDS * sizeof(int))];
};

static void prepare(struct packet *packet, void *bytes, size_t size, size_t fd_count)
{
    *packet = (struct packet){.parts = {{&packet->present, 1}, {bytes, size}},
                              .message = {.msg_iov = packet->parts,
                                          .msg_iovlen = COUNT_OF(packet->parts),
                                          .msg_control = packet->control,
                                          .msg_controllen = fd_count ? CMSG_LEN(fd_count * sizeof(int)) : 0}};
}

int packet_send(int socket, const void *bytes, size_t size, const int *fds, size_t fd_count)
{
    int passed[MAX_PASSED_FDS];
    size_t count = 0;
    uint8_t present = 0;
    for (size_t i = 0; i < fd_count; i++) {
        if (fds[i] >= 0) {
            present |= 1 << i;
            passed[count++] = fds[i];
        }
    }
    struct packet packet;
    prepare(&packet, (void *)bytes, size, count);
    packet.present = present;
    struct cmsghdr *rights = CMSG_FIRSTHDR(&packet.message);
    if (rights) {
        *rights = (struct cmsghdr){packet.message.msg_controllen, SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), passed, count * sizeof *passed);
    }
    return sendmsg(socket, &packet.message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

ssize_t packet_receive(int socket, void *bytes, size_t size, int *fds, size_t fd_count)
{
    struct packet packet;
    prepare(&packet, bytes, size, fd_count);
    ssize_t received = TEMP_FAILURE_RETRY(recvmsg(socket, &packet.message, MSG_CMSG_CLOEXEC));
    const struct cmsghdr *rights = received > 0 ? CMSG_FIRSTHDR(&packet.message) : NULL;
    size_t count = rights ? (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
    for (size_t i = 0, next = 0; i < fd_count; i++) {
        fds[i] = -1;
        if (next < count && packet.present & 1 << i)
            memcpy(&fds[i], CMSG_DATA(rights) + next++ * sizeof(int), sizeof(int));
    }
    return received <= 0 ? -EPIPE : packet.message.msg_flags & MSG_CTRUNC ? -EMFILE : received - 1;
}
