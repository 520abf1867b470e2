#include "daemon/symbolize/functions.h"

#include "util/clock.h"
#include "util/text.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>

enum {
    MAX_PARSER_FAILURES = 2,
    MAX_SESSIONS = 32,
    MAX_FUNCTION_BYTES = 8 << 20, /* for one file; the VM's own come to well under 1 MiB */
};

#define IDLE_LIMIT_NS (3 * NS_PER_S)
#define ANSWER_LIMIT_NS ((PARSER_TIME_LIMIT_S + 1) * NS_PER_S)

/* One parser, with at most one question open. */
struct session {
    struct binary *binary;
    int socket;
    bool is_asking;
    u64 address, asked_ns;
};

struct function_finder {
    int epoll;
    ARRAY(struct session) sessions;
    u64 last_serial;
};

struct function_finder *function_finder_new(void)
{
    struct function_finder *finder = xcalloc(1, sizeof *finder);
    finder->epoll = epoll_create1(EPOLL_CLOEXEC);
    return finder;
}

static void end_session(struct function_finder *finder, size_t index)
{
    struct session *session = &finder->sessions.items[index];
    if (session->is_asking && ++session->binary->parser_failures == MAX_PARSER_FAILURES)
        log_warning("cannot read %s; its frames will have no names", session->binary->path);
    close(session->socket);
    binary_release(session->binary);
    ARRAY_REMOVE(&finder->sessions, index);
}

void function_finder_free(struct function_finder *finder)
{
    if (!finder)
        return;
    while (finder->sessions.count) {
        finder->sessions.items[0].is_asking = false;
        end_session(finder, 0);
    }
    ARRAY_FREE(&finder->sessions);
    close_at_scope_end(&finder->epoll);
    free(finder);
}

int function_finder_fd(const struct function_finder *finder)
{
    return finder->epoll;
}

bool function_finder_is_idle(const struct function_finder *finder)
{
    return finder->sessions.count == 0;
}

/* How many cached functions start at or before `address`. */
static size_t count_up_to(const struct binary *binary, u64 address)
{
    size_t low = 0, high = binary->functions.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (binary->functions.items[middle]->start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static char *name_of(const struct binary *binary, struct function_reply *reply)
{
    reply->name[sizeof reply->name - 1] = '\0';
    const char *slash = strrchr(binary->path, '/');
    return reply->name[0] ? text_clean(reply->name)
                          : xasprintf("%s+0x%llx", slash ? slash + 1 : binary->path, reply->entry);
}

static bool cache(struct function_finder *finder, const struct session *session, struct function_reply *reply,
                  size_t size)
{
    struct binary *binary = session->binary;
    size_t row_bytes = size - offsetof(struct function_reply, rows);
    if (size < offsetof(struct function_reply, rows) || reply->row_count == 0 ||
        row_bytes != reply->row_count * sizeof *reply->rows || session->address < reply->start ||
        session->address >= reply->end)
        return false;

    /* Symbols may overlap, and cached functions must not. */
    size_t index = count_up_to(binary, session->address);
    u64 after = index > 0 ? binary->functions.items[index - 1]->end : 0;
    u64 before = index < binary->functions.count ? binary->functions.items[index]->start : UINT64_MAX;
    struct native_function *function = xcalloc(1, sizeof *function + row_bytes);
    *function = (struct native_function){
        .start = reply->start > after ? reply->start : after,
        .end = reply->end < before ? reply->end : before,
        .entry = reply->entry,
        .serial = ++finder->last_serial,
        .name = name_of(binary, reply),
        .row_count = reply->row_count,
    };
    function->role = binary->vm_facts ? cog_function_role(function->name) : COG_FUNCTION_PLAIN;
    u64 clipped = function->start - reply->start;
    for (u32 i = 0; i < reply->row_count; i++) {
        function->rows[i] = reply->rows[i];
        function->rows[i].offset = reply->rows[i].offset > clipped ? reply->rows[i].offset - clipped : 0;
    }
    binary->function_bytes += sizeof *function + row_bytes + strlen(function->name);
    ARRAY_INSERT(&binary->functions, index, function);
    return true;
}

/* Returns whether the session goes on. */
static bool poll_session(struct function_finder *finder, struct session *session, u64 now_ns)
{
    struct function_reply reply;
    ssize_t size = recv(session->socket, &reply, sizeof reply, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN)
        return now_ns - session->asked_ns < (session->is_asking ? ANSWER_LIMIT_NS : IDLE_LIMIT_NS);
    if (size <= 0 || !session->is_asking || !cache(finder, session, &reply, size))
        return false;
    session->is_asking = false;
    return true;
}

void function_finder_poll(struct function_finder *finder)
{
    u64 now_ns = monotonic_ns();
    for (size_t i = finder->sessions.count; i-- > 0;) {
        if (!poll_session(finder, &finder->sessions.items[i], now_ns))
            end_session(finder, i);
    }
}

static struct session *session_for(struct function_finder *finder, struct binary *binary)
{
    ARRAY_FOREACH (session, &finder->sessions) {
        if (session->binary == binary)
            return session;
    }
    for (size_t i = 0; finder->sessions.count == MAX_SESSIONS && i < MAX_SESSIONS; i++) {
        if (!finder->sessions.items[i].is_asking)
            end_session(finder, i);
    }
    int socket = finder->sessions.count < MAX_SESSIONS
                     ? spawner_start_parser(binary->spawner, binary->fd, binary->debug_fd)
                     : -EAGAIN;
    if (socket < 0)
        return NULL;
    epoll_ctl(finder->epoll, EPOLL_CTL_ADD, socket, &(struct epoll_event){.events = EPOLLIN});
    ARRAY_PUSH(&finder->sessions, (struct session){.binary = binary_hold(binary), .socket = socket});
    return &finder->sessions.items[finder->sessions.count - 1];
}

int function_finder_find(struct function_finder *finder, struct binary *binary, u64 address,
                         const struct native_function **function)
{
    size_t index = count_up_to(binary, address);
    if (index > 0 && address < binary->functions.items[index - 1]->end) {
        *function = binary->functions.items[index - 1];
        return 0;
    }
    bool can_ask = binary->parser_failures < MAX_PARSER_FAILURES && binary->function_bytes < MAX_FUNCTION_BYTES;
    struct session *session = can_ask ? session_for(finder, binary) : NULL;
    if (!session)
        return -ENOENT;
    if (!session->is_asking) {
        /* If this fails, the parser is gone, and the next poll finds that out. */
        parser_send(session->socket, PARSER_FUNCTION, address);
        session->is_asking = true;
        session->address = address;
        session->asked_ns = monotonic_ns();
    }
    return -EAGAIN;
}

const struct unwind_rule *native_function_rule(const struct native_function *function, u64 address)
{
    u32 row = 0;
    while (row + 1 < function->row_count && function->rows[row + 1].offset <= address - function->start)
        row++;
    return &function->rows[row].rule;
}
