#include "daemon/host/account.h"

#include "daemon/host/stated_limits.h"
#include "util/clock.h"
#include "util/map.h"
#include "util/memory.h"

#include <pthread.h>
#include <string.h>
#include <sys/resource.h>

#define MIB (1ULL << 20)

/* docs/security.md states the same numbers. */
static const struct limit usual_limits[RESOURCE_COUNT] = {
    [RESOURCE_CONNECTIONS] = {"connections", LIMIT_CONNECTIONS_PER_USER, LIMIT_CONNECTIONS,
                              .root_rule = ROOT_BEYOND_TOTAL},
    [RESOURCE_RECORDINGS] = {"recordings", LIMIT_RECORDINGS_PER_USER, LIMIT_RECORDINGS, .root_rule = ROOT_BEYOND_TOTAL},
    [RESOURCE_RECORDED_BYTES] = {"recorded_bytes", MIB *LIMIT_RECORDED_MIB_PER_USER, MIB *LIMIT_RECORDED_MIB,
                                 .reserve = 8 * MIB},
    [RESOURCE_QUERIES] = {"queries", LIMIT_QUERIES_PER_USER, LIMIT_QUERIES, .root_rule = ROOT_BEYOND_TOTAL},
    [RESOURCE_DECODERS] = {"decoders", LIMIT_DECODERS_PER_USER, LIMIT_DECODERS, .root_rule = ROOT_BEYOND_TOTAL},
    [RESOURCE_WATCHES] = {"watches", LIMIT_WATCHES_PER_USER, LIMIT_WATCHES, .reserve = 1,
                          .root_rule = ROOT_BEYOND_TOTAL},
    [RESOURCE_HEAP_GRAPHS] = {"heap_graphs", LIMIT_HEAP_GRAPHS_PER_USER, LIMIT_HEAP_GRAPHS,
                              .root_rule = ROOT_BEYOND_TOTAL},
    [RESOURCE_VMS] = {"vms", LIMIT_VMS_PER_USER, LIMIT_VMS, .root_rule = ROOT_UP_TO_TOTAL},
    [RESOURCE_DESCRIPTORS] = {"descriptors", UINT64_MAX, 0, .reserve = 64, .leaves_as_much = true,
                              .root_rule = ROOT_UP_TO_TOTAL},
    [RESOURCE_EXECUTABLES] = {"executables", LIMIT_EXECUTABLES / 2, LIMIT_EXECUTABLES, .reserve = 1,
                              .leaves_as_much = true},
    [RESOURCE_PARSERS] = {"parsers", 16, 64, .reserve = 1, .leaves_as_much = true},
    [RESOURCE_JOB_THREADS] = {"job_threads", 16, 64, .reserve = 1, .leaves_as_much = true},
    [RESOURCE_EXAMINATIONS] = {"examinations", 1 << 16, 1 << 17, .reserve = 64, .leaves_as_much = true},
    [RESOURCE_NAME_BYTES] = {"name_bytes", 512 * MIB, 2048 * MIB, .reserve = 8 * MIB},
    [RESOURCE_BACKLOG_BYTES] = {"backlog_bytes", 16 * MIB, 128 * MIB, .reserve = MIB},
    [RESOURCE_SOURCE_READERS] = {"source_readers", 4, 16, .reserve = 1, .leaves_as_much = true},
    [RESOURCE_SOURCE_BYTES] = {"source_bytes", 64 * MIB, 512 * MIB, .reserve = 2 * MIB},
    [RESOURCE_LOOP_NS] = {NULL, 10 * NS_PER_MS, UINT64_MAX, .reserve = 0},
};

struct account {
    struct accounts *accounts;
    uint32_t uid;
    _Atomic uint64_t used[RESOURCE_COUNT];
    _Atomic uint64_t rested_ns; /* when its rest ends */
};

struct accounts {
    struct limit limits[RESOURCE_COUNT];
    _Atomic uint64_t used[RESOURCE_COUNT];
    pthread_mutex_t lock;
    pthread_cond_t given_back;
    struct map by_uid;
};

struct accounts *accounts_new(void)
{
    struct accounts *accounts = xcalloc(1, sizeof *accounts);
    memcpy(accounts->limits, usual_limits, sizeof usual_limits);
    /* The rest is for connections, parsers and jobs, whose numbers have limits of their own. */
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    accounts->limits[RESOURCE_DESCRIPTORS].total = files.rlim_cur / 4 * 3;
    pthread_mutex_init(&accounts->lock, NULL);
    pthread_cond_init(&accounts->given_back, NULL);
    return accounts;
}

void accounts_free(struct accounts *accounts)
{
    if (!accounts)
        return;
    MAP_FOREACH (entry, &accounts->by_uid)
        free(entry->pointer);
    map_free(&accounts->by_uid);
    free(accounts);
}

struct limit *accounts_edit_limit(struct accounts *accounts, enum resource resource)
{
    return &accounts->limits[resource];
}

struct account *account_of(struct accounts *accounts, uint32_t uid)
{
    pthread_mutex_lock(&accounts->lock);
    struct account *account = map_get_pointer(&accounts->by_uid, uid);
    if (!account) {
        account = xmemdup(&(struct account){.accounts = accounts, .uid = uid}, sizeof *account);
        map_put_pointer(&accounts->by_uid, uid, account);
    }
    pthread_mutex_unlock(&accounts->lock);
    return account;
}

uint32_t account_uid(const struct account *account)
{
    return account->uid;
}

const struct limit *account_limit(const struct account *account, enum resource resource)
{
    return &account->accounts->limits[resource];
}

uint64_t account_used(const struct account *account, enum resource resource)
{
    return account->used[resource];
}

bool account_has_room(const struct account *account, enum resource resource)
{
    const struct limit *limit = account_limit(account, resource);
    uint64_t own = account->used[resource], all = account->accounts->used[resource];
    uint64_t left = limit->total > all ? limit->total - all : 0;
    enum root_rule rule = account->uid == 0 ? limit->root_rule : ROOT_AS_ANY_USER;
    if (rule == ROOT_UP_TO_TOTAL)
        return left > 0 || own < limit->reserve;
    if (own >= limit->per_user)
        return false;
    return rule == ROOT_BEYOND_TOTAL || own < limit->reserve || left > (limit->leaves_as_much ? own : 0);
}

/* `change` wraps around where it is negative. */
static void add(struct account *account, enum resource resource, uint64_t change)
{
    account->used[resource] += change;
    account->accounts->used[resource] += change;
}

bool account_take(struct account *account, enum resource resource, uint64_t wait_ns)
{
    struct accounts *accounts = account->accounts;
    struct timespec end = deadline_of(wait_ns ? monotonic_ns() + wait_ns : 0);
    pthread_mutex_lock(&accounts->lock);
    while (wait_ns && !account_has_room(account, resource) &&
           pthread_cond_clockwait(&accounts->given_back, &accounts->lock, CLOCK_MONOTONIC, &end) == 0)
        continue;
    bool is_taken = account_has_room(account, resource);
    add(account, resource, is_taken);
    pthread_mutex_unlock(&accounts->lock);
    return is_taken;
}

void account_give_back(struct account *account, enum resource resource)
{
    pthread_mutex_lock(&account->accounts->lock);
    add(account, resource, -1);
    pthread_cond_broadcast(&account->accounts->given_back);
    pthread_mutex_unlock(&account->accounts->lock);
}

void account_add_rest(struct account *account, uint64_t rest_ns)
{
    pthread_mutex_lock(&account->accounts->lock);
    account->rested_ns = later_of(account->rested_ns, monotonic_ns()) + rest_ns;
    pthread_mutex_unlock(&account->accounts->lock);
}

uint64_t account_rest_ns(const struct account *account)
{
    uint64_t now_ns = monotonic_ns();
    return later_of(account->rested_ns, now_ns) - now_ns;
}

void charge_set(struct charge *charge, uint64_t amount)
{
    if (charge->account && amount != charge->amount)
        add(charge->account, charge->resource, amount - charge->amount);
    charge->amount = amount;
}

void charge_move(struct charge *charge, struct account *account)
{
    uint64_t amount = charge->amount;
    charge_set(charge, 0);
    charge->account = account;
    charge_set(charge, amount);
}
