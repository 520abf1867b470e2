#include "daemon/host/quota.h"

#include "util/clock.h"
#include "util/map.h"
#include "util/memory.h"

#include <pthread.h>

struct quota {
    pthread_mutex_t lock;
    pthread_cond_t released;
    struct map taken_by; /* uid to count */
    uint32_t taken, per_user, total;
};

struct quota *quota_new(uint32_t per_user, uint32_t total)
{
    struct quota *quota = xcalloc(1, sizeof *quota);
    pthread_mutex_init(&quota->lock, NULL);
    pthread_cond_init(&quota->released, NULL);
    quota->per_user = per_user;
    quota->total = total;
    return quota;
}

void quota_free(struct quota *quota)
{
    if (!quota)
        return;
    map_free(&quota->taken_by);
    free(quota);
}

static bool has_room(const struct quota *quota, uint32_t uid)
{
    return map_get(&quota->taken_by, uid) < quota->per_user && (uid == 0 || quota->taken < quota->total);
}

bool quota_take(struct quota *quota, uint32_t uid, uint64_t wait_ns)
{
    uint64_t end_ns = monotonic_ns() + wait_ns;
    struct timespec end = timespec_of(end_ns);
    pthread_mutex_lock(&quota->lock);
    while (!has_room(quota, uid) && monotonic_ns() < end_ns)
        pthread_cond_clockwait(&quota->released, &quota->lock, CLOCK_MONOTONIC, &end);
    bool is_taken = has_room(quota, uid);
    if (is_taken) {
        map_put(&quota->taken_by, uid, map_get(&quota->taken_by, uid) + 1);
        quota->taken++;
    }
    pthread_mutex_unlock(&quota->lock);
    return is_taken;
}

void quota_release(struct quota *quota, uint32_t uid)
{
    pthread_mutex_lock(&quota->lock);
    map_put(&quota->taken_by, uid, map_get(&quota->taken_by, uid) - 1);
    quota->taken--;
    pthread_cond_broadcast(&quota->released);
    pthread_mutex_unlock(&quota->lock);
}
