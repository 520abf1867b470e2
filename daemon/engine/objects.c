/* What sinks hear of allocated objects: their classes, and in retained mode what becomes of them. */
#include "daemon/engine/internal.h"

#include "util/frame_names.h"

#include <errno.h>

enum {
    CLASS_NUMBER_BITS = 32
};

static bool is_unfollowable(const struct vm *vm, struct error *reason)
{
    const struct binary *binary = vm->handle->binary;
    if (vm->info.status != VM_SAMPLED)
        return error_set(reason, -ENOTSUP, "%s", vm->info.reason);
    const char *missing = cog_build_missing_symbol(&binary->vm_facts->build, COG_FOR_FOLLOWING);
    if (missing)
        return error_set(reason, -ENOTSUP, "this build of the VM has no symbol `%s`", missing);
    if (!binary_takes_uprobes(binary))
        return error_set(
            reason, -ENOTSUP,
            "only its user can read its executable, as on a FUSE mount, and no uprobe is set in such a file");
    return vm->probes_failure && error_set(reason, -ENOTSUP, "%s", vm->probes_failure);
}

bool objects_follow(struct engine *engine, struct vm *vm, bool is_wanted)
{
    struct error reason;
    bool has_retained_sink = false;
    ARRAY_FOREACH (subscription, &vm->subscriptions)
        has_retained_sink |= subscription->sink->mode == PROFILE_RETAINED;
    bool is_refused = has_retained_sink && is_unfollowable(vm, &reason), follows = is_wanted && !is_refused;
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        struct sink *sink = subscription->sink;
        if (sink->mode != PROFILE_RETAINED)
            continue;
        bool is_active = subscription_is_active(subscription, vm);
        if (vm->slot->wants_fates && !(follows && is_active))
            sink->on_fate(sink, &vm->info, 0, COG_MISSED_COLLECTION);
        if (is_refused && is_active && !subscription->knows_unfollowable) {
            subscription->knows_unfollowable = true;
            sink->on_unfollowable(sink, &vm->info, reason.message);
        }
    }
    if (follows && !vm->slot->wants_fates) {
        __atomic_store_n(&vm->slot->followed_objects, 0, __ATOMIC_RELAXED);
        vm->slot->untold_fates = 0;
    }
    __atomic_store_n(&vm->slot->wants_fates, follows, __ATOMIC_RELAXED);
    followers_set(engine, vm, FOLLOWER_COLLECTIONS, follows);
    return follows;
}

size_t objects_bytes(const struct vm *vm)
{
    return vm->followers[FOLLOWER_COLLECTIONS].thread ? sizeof(struct cog_followed) : 0;
}

struct failure_report {
    struct message message;
    const struct vm_handle *handle;
    const char *reason;
};

static bool handle_failure(struct engine *engine, struct message *message)
{
    const struct failure_report *report = (struct failure_report *)message;
    struct vm *vm = vm_of_handle(engine, report->handle);
    if (vm) {
        free(vm->probes_failure);
        vm->probes_failure = xstrdup(report->reason);
        subscriptions_apply(engine, vm);
    }
    return true;
}

void engine_note_probes_failure(const struct follower *follower, const char *reason)
{
    struct failure_report report = {.handle = follower->vm, .reason = reason};
    loop_ask(follower->engine, follower->payer, &report.message, handle_failure);
}

void objects_describe(struct engine *engine, const struct vm *vm, const struct ring_record *record,
                      struct sample *sample)
{
    bool is_described = record->header->flags & RECORD_HAS_OBJECT;
    sample->object_id = record->object.id;
    sample->fate = is_described ? record->object.fate : COG_BEFORE_PROBES;
    if (sample->flags & SAMPLE_LOST || !vm->slot->wants_classes)
        return;
    u32 number;
    const char *class = cog_names_class(vm->names[RECORD_SAMPLE], record->object.class_index, &number);
    engine->new_object_name.size = 0;
    buffer_printf(&engine->new_object_name, NAME_OF_NEW_OBJECT("%s"), class ?: NAME_OF_UNKNOWN_CLASS);
    stitch_new_object(&engine->stitched, engine->new_object_name.data, vm->serial << CLASS_NUMBER_BITS | number);
    sample->frame_count = engine->stitched.count;
}

void objects_deliver_fate(const struct vm *vm, uint64_t object_id, enum cog_fate fate)
{
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        if (subscription->sink->mode == PROFILE_RETAINED && subscription_is_active(subscription, vm))
            subscription->sink->on_fate(subscription->sink, &vm->info, object_id, fate);
    }
}

/* The kernel side keeps news for which the ring had no room until the next collection. So nobody knows which objects
 * those are about. The same holds for news that is stuck in the backlog. */
void objects_close(const struct vm *vm, const struct subscription *subscription)
{
    struct sink *sink = subscription->sink;
    if (sink->mode == PROFILE_RETAINED &&
        (vm->slot->untold_fates || backlog_has_older(&vm->backlog, subscription->until_ns)))
        sink->on_fate(sink, &vm->info, 0, COG_NEWS_LOST);
}
