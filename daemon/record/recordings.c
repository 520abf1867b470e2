#include "daemon/record/recordings.h"

#include "daemon/host/account.h"
#include "daemon/host/stated_limits.h"
#include "util/clock.h"
#include "util/map.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>

enum {
    TICK_MS = 200,
    TRIM_SECONDS = 20,
    AMPLE_ROOM_PARTS = 4, /* a user has it while they hold a quarter of their share at most */
};

struct entry {
    struct recording *recording;
    enum recording_lifetime lifetime;
    uint64_t wanted_until_ns; /* monotonic: the last question about it, or the end of its duration */
    struct top *top;          /* these two if it is KEPT_BY_POLLS */
    char *key;
};

struct recordings {
    const struct recording_source *source;
    uint64_t abandoned_after_ns;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    ARRAY(struct entry) entries;
    struct map tenders; /* by uid */
    uint64_t trimmed_ns, trim_until_ns;
    bool is_closing;
};

/* A thread that stops one user's recordings when they are due. Each user has their own, since stopping a recording
 * waits for its VMs, which their user can stall. */
struct tender {
    struct recordings *recordings;
    uint32_t uid;
};

static void release(const struct entry *entry)
{
    top_unref(entry->top);
    free(entry->key);
    recording_unref(entry->recording);
}

static bool has_ample_room(const struct account *account, enum resource resource)
{
    return account_has_room(account, resource) &&
           account_used(account, resource) <= account_limit(account, resource)->per_user / AMPLE_ROOM_PARTS;
}

/* How long the recording is kept after it was last wanted. */
static uint64_t patience_ns(const struct recordings *recordings, const struct entry *entry)
{
    if (entry->top)
        return entry->top->options.delay_ns + SHARED_TOP_PATIENCE_SECONDS * NS_PER_S;
    const struct account *account = account_of(recordings->source->accounts, recording_uid(entry->recording));
    bool may_stay = recording_is_stopped(entry->recording) && has_ample_room(account, RESOURCE_RECORDINGS) &&
                    has_ample_room(account, RESOURCE_RECORDED_BYTES);
    return recordings->abandoned_after_ns * (may_stay ? STOPPED_PATIENCE_FACTOR : 1);
}

/* Called with the lock, which it lets go of while it waits for the engine. */
static void look_after(struct recordings *recordings, const struct entry *entry)
{
    struct recording *recording = recording_ref(entry->recording);
    bool is_abandoned =
        entry->lifetime != KEPT_BY_REQUEST && monotonic_ns() >= entry->wanted_until_ns + patience_ns(recordings, entry);
    bool is_top = entry->top != NULL;
    pthread_mutex_unlock(&recordings->lock);

    if (is_abandoned && !is_top)
        log_info("discarded recording %s, which nobody asked about any more", recording_id(recording));
    if (is_abandoned)
        recordings_remove(recordings, recording);
    else
        recording_advance(recording);
    recording_unref(recording);
    pthread_mutex_lock(&recordings->lock);
}

/* The C library keeps freed memory until it is asked to give it back. Other objects lie among a recording's, and pin
 * their pages until they are freed too, so it is asked once a second for a while. Called with the lock. */
static void give_memory_back(struct recordings *recordings)
{
    uint64_t now_ns = monotonic_ns();
    if (now_ns > recordings->trim_until_ns || now_ns < recordings->trimmed_ns + NS_PER_S)
        return;
    recordings->trimmed_ns = now_ns;
    pthread_mutex_unlock(&recordings->lock);
    malloc_trim(0);
    pthread_mutex_lock(&recordings->lock);
}

/* The last tender stays until the memory has been given back. */
static bool is_needed(const struct tender *tender)
{
    const struct recordings *recordings = tender->recordings;
    ARRAY_FOREACH (entry, &recordings->entries) {
        if (recording_uid(entry->recording) == tender->uid)
            return true;
    }
    return recordings->tenders.count == 1 && monotonic_ns() <= recordings->trim_until_ns;
}

static void *tend_recordings(void *context)
{
    struct tender *tender = context;
    struct recordings *recordings = tender->recordings;
    pthread_mutex_lock(&recordings->lock);
    while (!recordings->is_closing && is_needed(tender)) {
        struct timespec next = deadline_of(monotonic_ns() + TICK_MS * NS_PER_MS);
        pthread_cond_clockwait(&recordings->changed, &recordings->lock, CLOCK_MONOTONIC, &next);
        /* An entry that a removal moves past this loop has its turn at the next tick. */
        for (size_t i = 0; i < recordings->entries.count; i++) {
            if (recording_uid(recordings->entries.items[i].recording) != tender->uid)
                continue;
            look_after(recordings, &recordings->entries.items[i]);
            give_memory_back(recordings);
        }
        give_memory_back(recordings);
    }
    free(map_put_pointer(&recordings->tenders, tender->uid, NULL));
    pthread_cond_broadcast(&recordings->changed);
    pthread_mutex_unlock(&recordings->lock);
    return NULL;
}

/* Called with the lock. */
static int start_tender(struct recordings *recordings, uint32_t uid, struct error *error)
{
    if (map_get(&recordings->tenders, uid))
        return 0;
    struct tender *tender = xmemdup(&(struct tender){recordings, uid}, sizeof *tender);
    pthread_t thread;
    int code = pthread_create(&thread, NULL, tend_recordings, tender);
    if (code != 0) {
        free(tender);
        return error_set(error, -code, "cannot start a thread: %s", strerror(code));
    }
    pthread_detach(thread);
    map_put_pointer(&recordings->tenders, uid, tender);
    return 0;
}

struct recordings *recordings_new(const struct recording_source *source, uint64_t abandoned_after_ns)
{
    struct recordings *recordings = xcalloc(1, sizeof *recordings);
    recordings->source = source;
    recordings->abandoned_after_ns = abandoned_after_ns;
    pthread_mutex_init(&recordings->lock, NULL);
    pthread_cond_init(&recordings->changed, NULL);
    return recordings;
}

void recordings_free(struct recordings *recordings)
{
    if (!recordings)
        return;
    pthread_mutex_lock(&recordings->lock);
    recordings->is_closing = true;
    pthread_cond_broadcast(&recordings->changed);
    while (recordings->tenders.count)
        pthread_cond_wait(&recordings->changed, &recordings->lock);
    pthread_mutex_unlock(&recordings->lock);
    map_free(&recordings->tenders);
    ARRAY_FOREACH (entry, &recordings->entries)
        release(entry);
    ARRAY_FREE(&recordings->entries);
    free(recordings);
}

static int take_place(struct account *account, struct error *error)
{
    static const char cure[] = "wait until one is discarded, or delete one of those that GET /api/v1/recordings lists";
    if (!account_has_room(account, RESOURCE_RECORDED_BYTES))
        return error_set(error, -EDQUOT, "recordings hold too much memory (at most %d MiB a user, %d MiB in all); %s",
                         LIMIT_RECORDED_MIB_PER_USER, LIMIT_RECORDED_MIB, cure);
    if (!account_take(account, RESOURCE_RECORDINGS, 0))
        return error_set(error, -EDQUOT, "too many recordings at once (at most %d a user, %d in all); %s",
                         LIMIT_RECORDINGS_PER_USER, LIMIT_RECORDINGS, cure);
    return 0;
}

int recordings_start(struct recordings *recordings, struct recording **recording, struct target *target,
                     const struct recording_options *options, enum recording_lifetime lifetime, struct error *error)
{
    struct account *account = account_of(recordings->source->accounts, target->caller.uid);
    int result = take_place(account, error);
    if (result < 0)
        return result;
    result = recording_new(recording, target, options, recordings->source, error);
    if (result < 0) {
        account_give_back(account, RESOURCE_RECORDINGS);
        return result;
    }
    pthread_mutex_lock(&recordings->lock);
    ARRAY_PUSH(&recordings->entries, (struct entry){.recording = recording_ref(*recording),
                                                    .lifetime = lifetime,
                                                    .wanted_until_ns = monotonic_ns() + options->duration_ns});
    result = start_tender(recordings, recording_uid(*recording), error);
    pthread_mutex_unlock(&recordings->lock);
    if (result < 0) {
        recordings_remove(recordings, *recording);
        recording_unref(*recording);
        *recording = NULL;
    }
    return result;
}

static bool can_find(const struct entry *entry, const struct caller *caller)
{
    return entry->lifetime == KEPT_BY_ID && caller_sees(caller, recording_uid(entry->recording));
}

struct recording *recordings_find(struct recordings *recordings, const char *id, const struct caller *caller)
{
    struct recording *found = NULL;
    pthread_mutex_lock(&recordings->lock);
    ARRAY_FOREACH (entry, &recordings->entries) {
        if (!can_find(entry, caller) || strcmp(recording_id(entry->recording), id) != 0)
            continue;
        found = recording_ref(entry->recording);
        uint64_t now = monotonic_ns();
        if (entry->wanted_until_ns < now)
            entry->wanted_until_ns = now;
    }
    pthread_mutex_unlock(&recordings->lock);
    return found;
}

static bool is_top_of(const struct entry *entry, uint32_t uid)
{
    return entry->top && recording_uid(entry->recording) == uid;
}

struct top *recordings_find_top(struct recordings *recordings, uint32_t uid, const char *key)
{
    struct top *found = NULL;
    pthread_mutex_lock(&recordings->lock);
    ARRAY_FOREACH (entry, &recordings->entries) {
        if (!is_top_of(entry, uid) || strcmp(entry->key, key) != 0)
            continue;
        found = top_ref(entry->top);
        /* One that has stopped must go, so that a later request can start afresh. */
        if (!recording_is_stopped(entry->recording))
            entry->wanted_until_ns = monotonic_ns();
    }
    pthread_mutex_unlock(&recordings->lock);
    return found;
}

int recordings_share_top(struct recordings *recordings, struct top *top, const char *key, struct error *error)
{
    uint32_t uid = recording_uid(top->recording), count = 0;
    struct entry *own = NULL;
    int result = 0;
    pthread_mutex_lock(&recordings->lock);
    ARRAY_FOREACH (entry, &recordings->entries) {
        own = entry->recording == top->recording ? entry : own;
        count += is_top_of(entry, uid);
        if (is_top_of(entry, uid) && strcmp(entry->key, key) == 0)
            result = -EEXIST;
    }
    if (result == 0 && count >= MAX_SHARED_TOPS_PER_USER)
        result = error_set(error, -EDQUOT, "too many different live tables at once (at most %d a user); close some",
                           MAX_SHARED_TOPS_PER_USER);
    if (result == 0 && own)
        *own = (struct entry){own->recording, KEPT_BY_POLLS, monotonic_ns(), top_ref(top), xstrdup(key)};
    pthread_mutex_unlock(&recordings->lock);
    return result;
}

struct recording **recordings_list(struct recordings *recordings, const struct caller *caller, size_t *count)
{
    ARRAY(struct recording *) found = {0};
    pthread_mutex_lock(&recordings->lock);
    ARRAY_FOREACH (entry, &recordings->entries) {
        if (can_find(entry, caller))
            ARRAY_PUSH(&found, recording_ref(entry->recording));
    }
    pthread_mutex_unlock(&recordings->lock);
    *count = found.count;
    return found.items;
}

uint32_t recordings_count(struct recordings *recordings, const struct caller *caller)
{
    uint32_t count = 0;
    pthread_mutex_lock(&recordings->lock);
    ARRAY_FOREACH (entry, &recordings->entries)
        count += caller_sees(caller, recording_uid(entry->recording));
    pthread_mutex_unlock(&recordings->lock);
    return count;
}

void recordings_remove(struct recordings *recordings, struct recording *recording)
{
    recording_stop(recording, STOP_REQUEST);
    pthread_mutex_lock(&recordings->lock);
    size_t at = 0;
    while (at < recordings->entries.count && recordings->entries.items[at].recording != recording)
        at++;
    struct entry removed = {0};
    if (at < recordings->entries.count) {
        removed = recordings->entries.items[at];
        ARRAY_REMOVE(&recordings->entries, at);
    }
    recordings->trim_until_ns = monotonic_ns() + TRIM_SECONDS * NS_PER_S;
    pthread_mutex_unlock(&recordings->lock);
    if (removed.recording) {
        account_give_back(account_of(recordings->source->accounts, recording_uid(recording)), RESOURCE_RECORDINGS);
        release(&removed);
    }
}
