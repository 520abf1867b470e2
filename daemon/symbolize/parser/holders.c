#include "daemon/symbolize/parser/holders.h"

#include "util/clock.h"

#include <poll.h>
#include <stdio.h>

enum {
    PAUSE_NS = 200 * 1000,
    SPARE_S = 5,
};

struct heap_reader {
    struct cog_reader reader; /* first, so that its callbacks find the rest */
    struct cog_memory memory;
    int socket, memory_fd;
    u64 started_ns;
};

static bool read_memory(struct cog_memory *memory, void *to, size_t size, u64 address)
{
    const struct heap_reader *heap = (void *)((char *)memory - offsetof(struct heap_reader, memory));
    return pread(heap->memory_fd, to, size, (off_t)address) == (ssize_t)size;
}

static u64 elapsed_ns(struct cog_reader *reader)
{
    return monotonic_ns() - ((struct heap_reader *)reader)->started_ns;
}

static bool may_go_on(struct cog_reader *reader, bool should_pause)
{
    const struct heap_reader *heap = (struct heap_reader *)reader;
    if (should_pause && ppoll(&(struct pollfd){.fd = heap->socket}, 1, &(struct timespec){0, PAUSE_NS}, NULL) > 0)
        _exit(0);
    return elapsed_ns(reader) < HOLDERS_READING_S * NS_PER_S;
}

void holders_serve(int socket, int memory_fd, const struct holders_request *request)
{
    static struct cog_build build;
    build = request->build;
    cog_build_settle(&build);
    struct heap_reader heap = {{{&build, request->bias, &heap.memory}, may_go_on, request->is_frozen},
                               {read_memory},
                               socket,
                               memory_fd,
                               monotonic_ns()};
    struct cog_question question = {*request->class_name ? request->class_name : NULL, request->process_name_slot,
                                    elapsed_ns, SPARE_S * NS_PER_S};
    struct cog_holders holders;
    cog_holders_find(&holders, &heap.reader, &question);

    struct holders_reply reply = {holders.facts, holders.steps.count};
    bool is_sent = write(socket, &reply, sizeof reply) > 0;
    for (size_t i = 0; is_sent && i < holders.steps.count; i++) {
        const struct cog_step *step = &holders.steps.items[i];
        struct step_reply packet = {step->own, step->parent, ""};
        snprintf(packet.name, sizeof packet.name, "%s", holders.names.texts.items[step->name]);
        is_sent = write(socket, &packet, offsetof(struct step_reply, name) + strlen(packet.name) + 1) > 0;
    }
    cog_holders_clear(&holders);
}
