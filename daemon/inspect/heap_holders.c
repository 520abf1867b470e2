#include "daemon/inspect/heap_holders.h"

#include "daemon/host/clock.h"
#include "daemon/host/stated_limits.h"
#include "daemon/symbolize/parser/holders.h"
#include "util/text.h"

#include <errno.h>
#include <sys/socket.h>

enum {
    MAX_NAME_BYTES = 8 << 20, /* of the different steps of one answer */
};

#define CHECK_INTERVAL_NS (100 * NS_PER_MS)

struct exchange {
    struct inspection *inspection;
    watch_pause *pause;
    void *context;
    int parser;
    uint64_t deadline_ns;
};

static int has_failed(struct error *error)
{
    return error_set(error, -EAGAIN,
                     "the process that reads the heap ended early: it was killed, or ran out of memory");
}

/* Returns the packet's size. */
static int receive(struct exchange *exchange, void *packet, size_t size, struct error *error)
{
    for (u32 beats = 0;;) {
        ssize_t got = parser_await(exchange->parser, monotonic_ns() + CHECK_INTERVAL_NS, packet, size, &beats);
        if (got > 0)
            return (int)got;
        int status =
            exchange->pause(exchange->context, 0, error) ?: inspection_check_alive(exchange->inspection, error);
        if (status < 0)
            return status;
        if (monotonic_ns() > exchange->deadline_ns)
            return error_set(error, -EAGAIN,
                             "the work on the heap took more than %d s; the heap is too large or too slow to read, or "
                             "the daemon got too little CPU",
                             HOLDERS_TIME_LIMIT_S);
        if (got != -ETIMEDOUT)
            return has_failed(error);
    }
}

static int receive_steps(struct cog_holders *found, struct exchange *exchange, uint64_t count, struct error *error)
{
    AUTO_FREE u8 *depths = xcalloc(COG_MAX_LISTED_STEPS + 1, 1);
    for (size_t name_bytes = 0; found->steps.count < count;) {
        struct step_reply step = {0};
        int size = receive(exchange, &step, sizeof step - sizeof(u64), error);
        if (size < 0)
            return size;
        if (found->steps.count == COG_MAX_LISTED_STEPS || step.parent > found->steps.count ||
            depths[step.parent] > COG_MAX_STEPS || step.own.bytes > (u64)COG_MAX_GRAPH_GIB << 31)
            return has_failed(error);
        AUTO_FREE char *clean = text_clean(step.name);
        size_t known = found->names.texts.count;
        u32 name = text_table_index(&found->names, clean);
        name_bytes += name == known ? strlen(clean) : 0;
        if (name_bytes > MAX_NAME_BYTES)
            return error_set(error, -ENOTSUP, "the names in the heap's paths take more than %d MiB",
                             MAX_NAME_BYTES >> 20);
        ARRAY_PUSH(&found->steps, (struct cog_step){step.parent, name, step.own});
        depths[found->steps.count] = depths[step.parent] + 1;
    }
    return 0;
}

static int refuse(enum cog_graph_limit limit, struct error *error)
{
    static const struct {
        int amount;
        const char *unit;
    } limits[] = {
        [COG_PAST_BYTES] = {COG_MAX_GRAPH_GIB, "GiB"},
        [COG_PAST_NODES] = {COG_MAX_GRAPH_NODES / 1000000, "million objects"},
        [COG_PAST_LINKS] = {COG_MAX_GRAPH_LINKS / 1000000, "million references"},
        [COG_PAST_NAMES] = {COG_MAX_GRAPH_NAME_MIB, "MiB of names, or a million classes, methods and variables"},
        [COG_PAST_YOUNG_BYTES] = {COG_MAX_MOMENT_MIB / 2, "MiB of young objects, or of old ones that point to them"},
    };
    if (limit == COG_WITHIN_LIMITS || limit >= COUNT_OF(limits))
        return has_failed(error);
    return error_set(error, -ENOTSUP,
                     "the heap has more than %d %s, which is the limit for finding holders; a count by class and "
                     "'record --mode retained' have no such limit",
                     limits[limit].amount, limits[limit].unit);
}

static int explain(const struct cog_holder_facts *facts, const char *class_name, struct error *error)
{
    switch (facts->outcome) {
    case COG_HOLDERS_FOUND:
        return 0;
    case COG_HOLDERS_NO_CLASS:
        return error_set(error, -ENOENT, "the image has no class '%.200s'; 'st-spyctl heap' lists those with instances",
                         class_name ?: "");
    case COG_HOLDERS_NO_ROOT:
        return error_set(error, -ENOTSUP, "the heap makes no sense where its special objects should be");
    case COG_HOLDERS_PAST_LIMIT:
        return refuse(facts->limit, error);
    case COG_HOLDERS_FROZEN_IN_COLLECTION:
        return error_set(error, -EAGAIN, STOPPED_IN_COLLECTION);
    case COG_HOLDERS_MET_FULL_GC:
        return error_set(error, -EAGAIN,
                         "the reading ran out of time, since it starts over after each of the VM's full collections; "
                         "try again when the VM is less busy");
    case COG_HOLDERS_MET_SCAVENGES:
        return error_set(error, -EAGAIN,
                         "the young objects could not be copied between two of the VM's "
                         "scavenges; try again when the VM is less busy");
    default:
        return error_set(error, -EAGAIN,
                         "the reading ran out of time; the heap is too large or too slow to read, or the daemon got "
                         "too little CPU");
    }
}

static int ask_parser(struct cog_holders *found, struct exchange *exchange, uint32_t payer, const char *class_name,
                      struct error *error)
{
    struct inspection *inspection = exchange->inspection;
    struct spawner *spawner = engine_spawner(inspection->engine);
    AUTO_FREE struct holders_request *request = xcalloc(1, sizeof *request);
    inspection_check_frozen(inspection);
    request->build = *inspection->reader.vm.build;
    request->build.version = NULL;
    request->bias = inspection->reader.vm.bias;
    request->process_name_slot = inspection->vm.target.process_name_slot;
    request->is_frozen = inspection->reader.is_frozen;
    text_copy_clean(request->class_name, sizeof request->class_name, class_name ?: "");

    struct parser_files files = {inspection->vm.handle->task->memory_fd, -1, -1, {.uid = payer}};
    exchange->deadline_ns = monotonic_ns() + HOLDERS_TIME_LIMIT_S * NS_PER_S;
    AUTO_CLOSE int parser = exchange->parser = spawner_start(spawner, PARSER_FINDS_HOLDERS, files);
    int status = parser < 0                                                                ? parser
                 : send(parser, request, sizeof *request, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno
                                                                                           : 0;
    if (status < 0)
        return spawner_check(spawner, error)
                   ?: error_set(error, -EAGAIN, "no process could be started to read the heap: %s", strerror(-status));
    struct holders_reply reply;
    status = receive(exchange, &reply, sizeof reply, error);
    if (status != sizeof reply)
        return status < 0 ? status : has_failed(error);
    found->facts = reply.facts;
    /* The parser cannot see that the VM was stopped after it began. */
    inspection_check_frozen(inspection);
    if (reply.facts.outcome > COG_HOLDERS_FROZEN_IN_COLLECTION && cog_is_frozen_in_collection(&inspection->reader))
        found->facts.outcome = COG_HOLDERS_FROZEN_IN_COLLECTION;
    return receive_steps(found, exchange, reply.step_count, error)
               ?: inspection_check_alive(inspection, error) ?: explain(&found->facts, class_name, error);
}

int heap_holders_find(struct heap_holders *holders, struct inspection *inspection, struct account *account,
                      const char *class_name, watch_pause *pause, void *context, struct error *error)
{
    *holders = (struct heap_holders){0};
    if (!cog_vm_address(&inspection->reader.vm, COG_REMEMBERED_COUNT))
        return error_set(
            error, -ENOTSUP,
            "holders cannot be found: this build of the VM has no symbol for its remembered set; " COG_USE_KNOWN_VM);
    if (!account_take(account, RESOURCE_HEAP_GRAPHS, LIMIT_HEAP_GRAPH_WAIT_SECONDS * NS_PER_S))
        return error_set(error, -EDQUOT,
                         "too many searches for holders at once (at most %d a user, %d in all); try again shortly",
                         LIMIT_HEAP_GRAPHS_PER_USER, LIMIT_HEAP_GRAPHS);
    struct exchange exchange = {.inspection = inspection, .pause = pause, .context = context};
    holders->time_ns = steady_ns();
    int status = pause(context, 0, error)
                     ?: inspection_check_alive(inspection, error)
                     ?: ask_parser(&holders->found, &exchange, account_uid(account), class_name, error);
    account_give_back(account, RESOURCE_HEAP_GRAPHS);
    holders->time_ns += holders->found.facts.elapsed_ns % (HOLDERS_TIME_LIMIT_S * NS_PER_S);
    return status;
}

void heap_holders_clear(struct heap_holders *holders)
{
    cog_holders_clear(&holders->found);
}
