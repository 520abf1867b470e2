#include "daemon/symbolize/functions.h"

#include "util/clock.h"
#include "util/text.h"

#include <errno.h>
#include <sys/epoll.h>

enum {
    MAX_FUNCTION_BYTES = 8 << 20, /* for one file; the VM's own come to well under 1 MiB */
};

/* For minutes, a busy VM shows a new function every few seconds, and to start a parser costs as much as 200 samples. */
#define IDLE_LIMIT_NS (30 * NS_PER_S)
#define SHORT_IDLE_LIMIT_NS (3 * NS_PER_S)
#define ANSWER_LIMIT_NS ((PARSER_TIME_LIMIT_S + 1) * NS_PER_S)

/* One parser, with at most one question open. */
struct running_parser {
    struct binary *binary;
    struct charge charge;
    int socket;
    bool is_asking;
    u64 address, asked_ns, idle_limit_ns;
    u32 beats; /* since it was asked */
};

struct function_finder {
    int epoll;
    ARRAY(struct running_parser) parsers;
    u64 last_serial;
};

struct function_finder *function_finder_new(void)
{
    struct function_finder *finder = xcalloc(1, sizeof *finder);
    finder->epoll = epoll_create1(EPOLL_CLOEXEC);
    return finder;
}

static void end_parser(struct function_finder *finder, size_t index)
{
    struct running_parser *parser = &finder->parsers.items[index];
    struct binary *binary = parser->binary;
    if (parser->is_asking && !binary->rests_until_ns)
        log_warning("a parser failed on %s; its frames have no names until another succeeds", binary->path);
    if (parser->is_asking)
        binary->rests_until_ns = monotonic_ns() + parser_rest_ns(parser->beats);
    close(parser->socket);
    charge_set(&parser->charge, 0);
    binary_release(binary);
    ARRAY_REMOVE(&finder->parsers, index);
}

void function_finder_free(struct function_finder *finder)
{
    if (!finder)
        return;
    while (finder->parsers.count) {
        finder->parsers.items[0].is_asking = false;
        end_parser(finder, 0);
    }
    ARRAY_FREE(&finder->parsers);
    close_at_scope_end(&finder->epoll);
    free(finder);
}

int function_finder_fd(const struct function_finder *finder)
{
    return finder->epoll;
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

static bool cache(struct function_finder *finder, const struct running_parser *parser, struct function_reply *reply,
                  size_t size)
{
    struct binary *binary = parser->binary;
    size_t row_bytes = size - offsetof(struct function_reply, rows);
    if (size < offsetof(struct function_reply, rows) || reply->row_count == 0 ||
        row_bytes != reply->row_count * sizeof *reply->rows || parser->address < reply->start ||
        parser->address >= reply->end)
        return false;

    /* Symbols may overlap, and cached functions must not. */
    size_t index = count_up_to(binary, parser->address);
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
    charge_set(&binary->bytes, binary->bytes.amount + sizeof *function + row_bytes + strlen(function->name));
    ARRAY_INSERT(&binary->functions, index, function);
    return true;
}

/* Returns whether the parser goes on. */
static bool poll_parser(struct function_finder *finder, struct running_parser *parser, u64 now_ns)
{
    struct function_reply reply;
    ssize_t size = parser_receive(parser->socket, &reply, sizeof reply, &parser->beats);
    if (size == -EAGAIN)
        return now_ns - parser->asked_ns < (parser->is_asking ? ANSWER_LIMIT_NS : parser->idle_limit_ns);
    if (size <= 0 || !parser->is_asking || !cache(finder, parser, &reply, size))
        return false;
    parser->is_asking = false;
    return true;
}

void function_finder_poll(struct function_finder *finder)
{
    u64 now_ns = monotonic_ns();
    for (size_t i = finder->parsers.count; i-- > 0;) {
        if (!poll_parser(finder, &finder->parsers.items[i], now_ns))
            end_parser(finder, i);
    }
}

void function_finder_let_go(struct function_finder *finder)
{
    ARRAY_FOREACH (parser, &finder->parsers)
        parser->idle_limit_ns = SHORT_IDLE_LIMIT_NS;
}

static bool has_room(const struct binary *binary, enum resource resource)
{
    return !binary->descriptors.account || account_has_room(binary->descriptors.account, resource);
}

/* Finds or starts the binary's parser. Otherwise returns NULL, and sets `*status` to -EAGAIN if the user has too many
 * parsers, or to -ENOENT if it could not start. */
static struct running_parser *parser_for(struct function_finder *finder, struct binary *binary, int *status)
{
    ARRAY_FOREACH (parser, &finder->parsers) {
        if (parser->binary == binary)
            return parser;
    }
    struct charge charge = {binary->descriptors.account, RESOURCE_PARSERS, 0};
    for (size_t i = finder->parsers.count; i-- > 0 && !has_room(binary, RESOURCE_PARSERS);) {
        if (!finder->parsers.items[i].is_asking && finder->parsers.items[i].charge.account == charge.account)
            end_parser(finder, i);
    }
    *status = has_room(binary, RESOURCE_PARSERS) ? -ENOENT : -EAGAIN;
    int socket = *status == -EAGAIN ? -1 : spawner_start_parser(binary->spawner, binary_files(binary));
    if (socket < 0)
        return NULL;
    charge_set(&charge, 1);
    epoll_ctl(finder->epoll, EPOLL_CTL_ADD, socket, &(struct epoll_event){.events = EPOLLIN});
    ARRAY_PUSH(&finder->parsers,
               (struct running_parser){.binary = binary_hold(binary), .charge = charge, .socket = socket});
    return &finder->parsers.items[finder->parsers.count - 1];
}

int function_finder_find(struct function_finder *finder, struct binary *binary, u64 address,
                         const struct native_function **function)
{
    size_t index = count_up_to(binary, address);
    if (index > 0 && address < binary->functions.items[index - 1]->end) {
        *function = binary->functions.items[index - 1];
        return 0;
    }
    bool can_ask = monotonic_ns() > binary->rests_until_ns && binary->bytes.amount < MAX_FUNCTION_BYTES &&
                   has_room(binary, RESOURCE_NAME_BYTES);
    int status = -ENOENT;
    struct running_parser *parser = can_ask ? parser_for(finder, binary, &status) : NULL;
    if (!parser)
        return status;
    if (!parser->is_asking) {
        /* If this fails, the parser is gone, and the next poll finds that out. */
        parser_send(parser->socket, PARSER_FUNCTION, address);
        parser->is_asking = true;
        parser->beats = 0;
        parser->address = address;
        parser->asked_ns = monotonic_ns();
        parser->idle_limit_ns = has_room(binary, RESOURCE_PARSERS) ? IDLE_LIMIT_NS : SHORT_IDLE_LIMIT_NS;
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
