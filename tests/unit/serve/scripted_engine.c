#include "tests/unit/serve/scripted_engine.h"

#include "util/clock.h"

#include <pthread.h>

struct want {
    struct sink *sink;
    char vm_id[VM_ID_SIZE];
};

struct engine {
    pthread_mutex_t lock;
    ARRAY(struct vm_info) vms;
    ARRAY(struct sink *) sinks;
    ARRAY(struct want) wants;
    _Atomic uint32_t stalled_viewer;
};

struct engine *scripted_engine_new(void)
{
    struct engine *engine = xcalloc(1, sizeof *engine);
    pthread_mutex_init(&engine->lock, NULL);
    return engine;
}

bool engine_free(struct engine *engine)
{
    ARRAY_FREE(&engine->vms);
    ARRAY_FREE(&engine->sinks);
    ARRAY_FREE(&engine->wants);
    free(engine);
    return true;
}

static bool is_wanted(const struct engine *engine, const struct sink *sink, const char *vm_id)
{
    ARRAY_FOREACH (want, &engine->wants) {
        if (want->sink == sink && strcmp(want->vm_id, vm_id) == 0)
            return true;
    }
    return false;
}

static void offer(struct engine *engine, struct sink *sink, const struct vm_info *vm)
{
    if (!is_wanted(engine, sink, vm->id)) {
        if (vm->ended_ns || !sink->wants(sink, vm))
            return;
        struct want want = {.sink = sink};
        memcpy(want.vm_id, vm->id, sizeof want.vm_id);
        ARRAY_PUSH(&engine->wants, want);
    }
    sink->on_vm(sink, vm);
}

static size_t index_of(const struct engine *engine, const char *vm_id)
{
    size_t at = 0;
    while (at < engine->vms.count && strcmp(engine->vms.items[at].id, vm_id) != 0)
        at++;
    return at;
}

void scripted_engine_put(struct engine *engine, const struct vm_info *vm)
{
    pthread_mutex_lock(&engine->lock);
    size_t at = index_of(engine, vm->id);
    if (at < engine->vms.count)
        ARRAY_REMOVE(&engine->vms, at);
    if (!vm->ended_ns)
        ARRAY_PUSH(&engine->vms, *vm);
    ARRAY_FOREACH (sink, &engine->sinks)
        offer(engine, *sink, vm);
    pthread_mutex_unlock(&engine->lock);
}

void scripted_engine_sample(struct engine *engine, const char *vm_id, uint32_t depth, uint16_t flags)
{
    static const struct profile_frame frame = {.name = "Main>>run"};
    AUTO_FREE struct sample_frame *frames = xcalloc(depth, sizeof *frames);
    for (uint32_t i = 0; i < depth; i++)
        frames[i] = (struct sample_frame){.serial = 1, .frame = &frame};
    pthread_mutex_lock(&engine->lock);
    const struct vm_info *vm = &engine->vms.items[index_of(engine, vm_id)];
    struct sample sample = {vm, frames, depth, unix_ns(), 1, {.vm_id = vm->id, .pid = vm->pid}, 0, .flags = flags};
    ARRAY_FOREACH (sink, &engine->sinks) {
        if (is_wanted(engine, *sink, vm_id))
            (*sink)->on_sample(*sink, &sample);
    }
    pthread_mutex_unlock(&engine->lock);
}

size_t scripted_engine_sink_count(struct engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    size_t count = engine->sinks.count;
    pthread_mutex_unlock(&engine->lock);
    return count;
}

void scripted_engine_stall(struct engine *engine, uint32_t viewer)
{
    engine->stalled_viewer = viewer;
}

int engine_prepare(struct engine *engine __attribute__((unused)), enum profile_mode mode __attribute__((unused)),
                   struct error *error __attribute__((unused)))
{
    return 0;
}

void engine_add_sink(struct engine *engine, struct sink *sink)
{
    pthread_mutex_lock(&engine->lock);
    ARRAY_PUSH(&engine->sinks, sink);
    ARRAY_FOREACH (vm, &engine->vms)
        offer(engine, sink, vm);
    pthread_mutex_unlock(&engine->lock);
}

void engine_remove_sink(struct engine *engine, struct sink *sink)
{
    while (sink->viewer && sink->viewer == engine->stalled_viewer)
        usleep(1000);
    pthread_mutex_lock(&engine->lock);
    for (size_t i = engine->sinks.count; i-- > 0;) {
        if (engine->sinks.items[i] == sink)
            ARRAY_REMOVE(&engine->sinks, i);
    }
    for (size_t i = engine->wants.count; i-- > 0;) {
        if (engine->wants.items[i].sink == sink)
            ARRAY_REMOVE(&engine->wants, i);
    }
    pthread_mutex_unlock(&engine->lock);
}

void engine_sync(struct engine *engine __attribute__((unused)), uint32_t viewer __attribute__((unused)))
{
}

void engine_read_counters(struct engine *engine __attribute__((unused)), uint32_t viewer __attribute__((unused)))
{
}

struct unexamined *engine_list_unexamined(struct engine *engine __attribute__((unused)),
                                          uint32_t viewer __attribute__((unused)),
                                          bool with_denied __attribute__((unused)), size_t *count)
{
    *count = 0;
    return NULL;
}

struct vm_info *engine_list(struct engine *engine, uint32_t viewer __attribute__((unused)), size_t *count)
{
    pthread_mutex_lock(&engine->lock);
    *count = engine->vms.count;
    struct vm_info *vms = *count ? xmemdup(engine->vms.items, *count * sizeof *vms) : NULL;
    pthread_mutex_unlock(&engine->lock);
    return vms;
}
