/* The engine's start and end. Before the loop starts and after it has ended, the caller's thread owns the state. */
#include "daemon/engine/internal.h"

#include "daemon/sample/kernel_check.h"
#include "daemon/sample/perf_access.h"

#include <errno.h>
#include <malloc.h>
#include <sys/epoll.h>

_Static_assert((int)LIMIT_VMS == (int)MAX_VMS && (int)LIMIT_EXECUTABLES == (int)FP_TABLES,
               "the stated limits are the kernel side's");

#define START_LIMIT_NS (30 * NS_PER_S)
#define LONGEST_STEP_NS (10 * NS_PER_S)

static int build(struct engine *engine, const struct engine_options *options, struct error *error)
{
    struct sampler_handlers handlers = {pipeline_on_record, loop_on_doorbell, engine};
    int status = kernel_check(options->allow_unsafe_kernel, error);
    status = status < 0 ? status : spawner_new(&engine->spawner, error);
    status = status < 0 ? status : sampler_new(&engine->sampler, &handlers, error);
    status = status < 0 ? status : code_feed_new(&engine->feed, error);
    if (status < 0)
        return status;

    engine->jobs = jobs_new();
    engine->uses_uprobes = !options->no_uprobes;
    engine->executables = executables_new(engine->sampler, engine->jobs, engine->uses_uprobes);
    engine->catalog = catalog_new(engine->spawner, engine->accounts);
    engine->finder = function_finder_new();
    engine->kernel_names = kernel_names_new(sampler_name_kernel_address, engine->sampler);
    engine->epoll = epoll_create1(EPOLL_CLOEXEC);
    engine->mailbox = mailbox_new();

    int sources[] = {sampler_fd(engine->sampler), code_feed_fd(engine->feed), function_finder_fd(engine->finder)};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        if (!engine->mailbox ||
            epoll_ctl(engine->epoll, EPOLL_CTL_ADD, sources[i], &(struct epoll_event){.events = EPOLLIN}) != 0)
            return error_set(error, -errno, "cannot set up the engine's event loop: %m");
    }
    return 0;
}

int engine_new(struct engine **engine, const struct engine_options *options, struct accounts *accounts,
               const struct inspectors *inspectors, struct error *error)
{
    struct engine *made = xcalloc(1, sizeof *made);
    made->accounts = accounts;
    made->inspectors = inspectors;
    made->epoll = -1;
    TAILQ_INIT(&made->inbox);
    int status = build(made, options, error);
    if (status < 0) {
        engine_free(made);
        return status;
    }
    /* libbpf has read the kernel's BTF, several MiB, and is done with it. */
    malloc_trim(0);
    *engine = made;
    return 0;
}

int engine_start(struct engine *engine, struct error *error)
{
    engine->all_known_ns = engine->feed_read_ns = monotonic_ns();
    discovery_sweep(engine);
    int failure = pthread_create(&engine->thread, NULL, loop_run, engine);
    if (failure)
        return error_set(error, -failure, "cannot start the engine's thread: %s", strerror(failure));
    engine->has_thread = true;
    sync_with(engine, ALL_USERS, NULL, START_LIMIT_NS);
    return 0;
}

int engine_check_parser(struct engine *engine, struct error *error)
{
    return spawner_check(engine->spawner, error);
}

int engine_check_loop(struct engine *engine, struct error *error)
{
    uint64_t alive_ns = engine->alive_ns, silent_ns = monotonic_ns() - alive_ns;
    if (silent_ns > LONGEST_STEP_NS)
        return error_set(error, -ETIMEDOUT, "no sample has been taken in for %llu s", silent_ns / NS_PER_S);
    int status = engine->feed_status;
    if (status == 0)
        return 0;
    struct error cause;
    perf_explain(status, &cause);
    return error_set(error, status, "cannot watch every CPU for new VMs: %s", cause.message);
}

struct sampler *engine_sampler(const struct engine *engine)
{
    return engine->sampler;
}

struct spawner *engine_spawner(const struct engine *engine)
{
    return engine->spawner;
}

struct jobs *engine_jobs(const struct engine *engine)
{
    return engine->jobs;
}

struct accounts *engine_accounts(const struct engine *engine)
{
    return engine->accounts;
}

static bool handle_hurry(struct engine *engine, struct message *message __attribute__((unused)))
{
    engine->is_hurried = true;
    ARRAY_FOREACH (sink, &engine->sinks) {
        for (size_t i = 0; !viewer_sees((*sink)->viewer, 0) && i < engine->vms.count; i++)
            subscriptions_withdraw(engine, engine->vms.items[i], *sink);
    }
    return true;
}

void engine_hurry(struct engine *engine)
{
    if (engine && engine->has_thread)
        loop_ask(engine, ALL_USERS, &(struct message){0}, handle_hurry);
}

struct stop_request {
    struct message message;
    uint64_t deadline_ns;
};

static bool is_at_rest(const struct engine *engine)
{
    return engine->vms.count == 0 && engine->errand_count == 0 && engine->ended_sources.count == 0;
}

static bool handle_stop(struct engine *engine, struct message *message)
{
    engine->is_stopping = true;
    postponed_retry(engine, UINT64_MAX);
    ARRAY_FOREACH (vm, &engine->vms)
        vm_stop(engine, *vm);
    engine->has_stopped = is_at_rest(engine) || monotonic_ns() > ((struct stop_request *)message)->deadline_ns;
    return engine->has_stopped;
}

bool engine_free(struct engine *engine)
{
    if (!engine)
        return true;
    if (engine->has_thread) {
        struct stop_request request = {.deadline_ns = monotonic_ns() + SYNC_LIMIT_NS};
        loop_ask(engine, ALL_USERS, &request.message, handle_stop);
        pthread_join(engine->thread, NULL);
    }
    if (!is_at_rest(engine))
        return false;
    executables_free(engine->executables);
    if (!jobs_free(engine->jobs))
        return false;

    users_free(engine);
    map_free(&engine->vm_by_pid);
    map_free(&engine->examinations);
    map_free(&engine->verdicts);
    ARRAY_FREE(&engine->vms);
    ARRAY_FREE(&engine->sinks);
    ARRAY_FREE(&engine->ended_sources);
    ARRAY_FREE(&engine->running_frames);
    buffer_free(&engine->new_object_name);
    kernel_names_free(engine->kernel_names);
    function_finder_free(engine->finder);
    catalog_free(engine->catalog);
    code_feed_free(engine->feed);
    sampler_free(engine->sampler);
    spawner_free(engine->spawner);
    mailbox_free(engine->mailbox);
    close_at_scope_end(&engine->epoll);
    free(engine);
    return true;
}
