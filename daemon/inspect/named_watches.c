#include "daemon/inspect/named_watches.h"

#include "daemon/host/stated_limits.h"
#include "util/clock.h"

#include <errno.h>

#define EXIT_PATIENCE_NS (3 * NS_PER_S)
#define EVICTION_PATIENCE_NS (2 * NS_PER_S)

/* Its thread frees it. */
struct entry {
    LIST_ENTRY(entry) link;
    struct named_watches *watches;
    struct account *account;
    char *name;
    struct heap_watch *watch;
    uint64_t wanted_until_ns; /* monotonic; once that has passed, it cannot be found */
    unsigned readers;
    bool should_stop;
};

struct named_watches {
    uint64_t patience_ns;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    LIST_HEAD(, entry) entries;
};

static bool is_wanted(const struct entry *entry)
{
    return monotonic_ns() < entry->wanted_until_ns;
}

static int wait_until(struct named_watches *watches, uint64_t time_ns)
{
    struct timespec time = deadline_of(time_ns);
    return pthread_cond_clockwait(&watches->changed, &watches->lock, CLOCK_MONOTONIC, &time);
}

static int pause_while_wanted(void *context, uint64_t ns, struct error *error)
{
    struct entry *entry = context;
    struct timespec time = timespec_of(ns);
    nanosleep(&time, NULL);
    pthread_mutex_lock(&entry->watches->lock);
    int result = entry->should_stop ? WATCH_STOP : 0;
    if (!is_wanted(entry))
        result = error_set(error, -ECANCELED, "nobody asked about it any more");
    pthread_mutex_unlock(&entry->watches->lock);
    return result;
}

static void free_entry(struct entry *entry)
{
    heap_watch_clear(entry->watch);
    free(entry->watch);
    free(entry->name);
    free(entry);
}

static void *run_entry(void *context)
{
    struct entry *entry = context;
    struct named_watches *watches = entry->watches;
    pthread_setname_np(pthread_self(), "st-spy-watch");
    heap_watch_run(entry->watch, pause_while_wanted, entry);

    pthread_mutex_lock(&watches->lock);
    while (is_wanted(entry))
        wait_until(watches, entry->wanted_until_ns);
    while (entry->readers)
        pthread_cond_wait(&watches->changed, &watches->lock);
    LIST_REMOVE(entry, link);
    account_give_back(entry->account, RESOURCE_WATCHES);
    free_entry(entry);
    pthread_cond_broadcast(&watches->changed);
    pthread_mutex_unlock(&watches->lock);
    return NULL;
}

struct named_watches *named_watches_new(uint64_t patience_ns)
{
    struct named_watches watches = {
        .patience_ns = patience_ns, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    return xmemdup(&watches, sizeof watches);
}

bool named_watches_free(struct named_watches *watches)
{
    if (!watches)
        return true;
    struct entry *entry;
    pthread_mutex_lock(&watches->lock);
    LIST_FOREACH(entry, &watches->entries, link)
    entry->wanted_until_ns = 0;
    pthread_cond_broadcast(&watches->changed);
    uint64_t end_ns = monotonic_ns() + EXIT_PATIENCE_NS;
    while (!LIST_EMPTY(&watches->entries) && wait_until(watches, end_ns) == 0)
        continue;
    bool is_empty = LIST_EMPTY(&watches->entries);
    pthread_mutex_unlock(&watches->lock);
    if (is_empty)
        free(watches);
    return is_empty;
}

static struct entry *find_entry(struct named_watches *watches, const struct account *account, const char *name)
{
    struct entry *entry;
    LIST_FOREACH(entry, &watches->entries, link)
    {
        if (entry->account == account && is_wanted(entry) && strcmp(entry->name, name) == 0)
            return entry;
    }
    return NULL;
}

/* Of the account's watches that have ended, gives up the one that was asked about longest ago. */
static bool evict_one(struct named_watches *watches, const struct account *account)
{
    struct entry *entry, *oldest = NULL;
    pthread_mutex_lock(&watches->lock);
    LIST_FOREACH(entry, &watches->entries, link)
    {
        if (entry->account == account && is_wanted(entry) && entry->watch->outcome != WATCH_UNDER_WAY &&
            (!oldest || entry->wanted_until_ns < oldest->wanted_until_ns))
            oldest = entry;
    }
    if (oldest)
        oldest->wanted_until_ns = 0;
    pthread_cond_broadcast(&watches->changed);
    pthread_mutex_unlock(&watches->lock);
    return oldest;
}

int named_watches_start(struct named_watches *watches, struct account *account, const char *name,
                        struct heap_watch *watch, struct error *error)
{
    struct entry *entry = xmemdup(
        &(struct entry){.watches = watches, .account = account, .name = xstrdup(name), .watch = watch}, sizeof *entry);
    bool makes_room = !account_has_room(account, RESOURCE_WATCHES) && evict_one(watches, account);
    if (!account_take(account, RESOURCE_WATCHES, makes_room ? EVICTION_PATIENCE_NS : 0)) {
        free_entry(entry);
        return error_set(error, -EDQUOT,
                         "too many watches of a heap at once (at most %d a user, %d in all); stop one, or wait: one "
                         "whose client has gone ends within %d s",
                         LIMIT_WATCHES_PER_USER, LIMIT_WATCHES, LIMIT_UNASKED_WATCH_SECONDS);
    }

    pthread_t thread;
    pthread_mutex_lock(&watches->lock);
    entry->wanted_until_ns = monotonic_ns() + watches->patience_ns;
    int code = find_entry(watches, account, name) ? EEXIST : pthread_create(&thread, NULL, run_entry, entry);
    if (code == 0) {
        pthread_detach(thread);
        LIST_INSERT_HEAD(&watches->entries, entry, link);
    } else {
        account_give_back(account, RESOURCE_WATCHES);
        free_entry(entry);
    }
    pthread_mutex_unlock(&watches->lock);
    return code == 0 || code == EEXIST ? 0 : error_set(error, -code, "cannot start a thread: %s", strerror(code));
}

struct heap_watch *named_watches_find(struct named_watches *watches, const struct account *account, const char *name,
                                      bool should_stop)
{
    pthread_mutex_lock(&watches->lock);
    struct entry *entry = find_entry(watches, account, name);
    if (entry) {
        entry->readers++;
        entry->should_stop |= should_stop;
        entry->wanted_until_ns = monotonic_ns() + watches->patience_ns;
    }
    pthread_mutex_unlock(&watches->lock);
    return entry ? entry->watch : NULL;
}

void named_watches_release(struct named_watches *watches, const struct heap_watch *watch)
{
    struct entry *entry;
    pthread_mutex_lock(&watches->lock);
    LIST_FOREACH(entry, &watches->entries, link)
    {
        if (entry->watch == watch && --entry->readers == 0 && !is_wanted(entry))
            pthread_cond_broadcast(&watches->changed);
    }
    pthread_mutex_unlock(&watches->lock);
}
