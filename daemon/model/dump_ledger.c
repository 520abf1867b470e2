#include "daemon/model/dump_ledger.h"

#include "daemon/model/dump_lists.h"
#include "daemon/model/process_ids.h"
#include "util/clock.h"

#include <pthread.h>

/* A check is believed for this long, or for this many intervals if that is longer. */
#define MIN_CHECK_LIFE_NS (15 * 60 * NS_PER_S)
enum {
    CHECK_LIFE_INTERVALS = 3
};

struct ledger_page {
    char vm_id[VM_ID_SIZE];
    uint64_t opened_ns;
    /* Under the ledger's lock. */
    uint32_t users, payer;
    size_t remembered;    /* Processes */
    uint32_t checked_uid; /* the VM's owner then */
    struct deadlock_check check;

    pthread_mutex_t ids_lock; /* of its own, so that a VM with many Processes holds up no other */
    struct process_ids ids;
};

struct dump_ledger {
    uint64_t check_life_ns;
    pthread_mutex_t lock;
    ARRAY(struct ledger_page *) pages;
};

struct dump_ledger *dump_ledger_new(uint64_t interval_ns)
{
    struct dump_ledger ledger = {later_of(MIN_CHECK_LIFE_NS, CHECK_LIFE_INTERVALS * interval_ns),
                                 .lock = PTHREAD_MUTEX_INITIALIZER};
    return xmemdup(&ledger, sizeof ledger);
}

void dump_ledger_free(struct dump_ledger *ledger)
{
    if (!ledger)
        return;
    dump_ledger_keep_only(ledger, NULL, 0, UINT64_MAX);
    ARRAY_FREE(&ledger->pages);
    free(ledger);
}

static struct ledger_page *find_page(const struct dump_ledger *ledger, const char *vm_id)
{
    ARRAY_FOREACH (page, &ledger->pages) {
        if (strcmp((*page)->vm_id, vm_id) == 0)
            return *page;
    }
    return NULL;
}

static struct deadlock_check count_deadlocks(const struct dump *dump)
{
    struct process_lists deadlocks = dump_list_deadlocks(dump), behind = dump_list_behind(dump, &deadlocks);
    struct deadlock_check check = {dump->time_ns, deadlocks.all.count, 0};
    for (size_t i = 0; i < deadlocks.all.count; i++)
        check.stuck += deadlocks.all.items[i].count + behind.all.items[i].count;
    process_lists_free(&deadlocks);
    process_lists_free(&behind);
    return check;
}

/* Returns whether the VM's payer has room for that many Processes in this page. */
static bool charge_page(struct dump_ledger *ledger, struct ledger_page *page, uint32_t payer, size_t count)
{
    pthread_mutex_lock(&ledger->lock);
    size_t total = count;
    ARRAY_FOREACH (other, &ledger->pages)
        total += *other != page && (*other)->payer == payer ? (*other)->remembered : 0;
    bool has_room = total <= MAX_REMEMBERED_PROCESSES;
    page->payer = payer;
    page->remembered = has_room ? count : 0;
    pthread_mutex_unlock(&ledger->lock);
    return has_room;
}

bool dump_ledger_enter(struct dump_ledger *ledger, const struct vm_info *vm, struct dump *dump)
{
    struct deadlock_check check = count_deadlocks(dump);
    pthread_mutex_lock(&ledger->lock);
    struct ledger_page *page = find_page(ledger, vm->id);
    bool is_first = !page;
    if (is_first) {
        page = xmemdup(&(struct ledger_page){.opened_ns = dump->time_ns, .ids_lock = PTHREAD_MUTEX_INITIALIZER},
                       sizeof *page);
        memcpy(page->vm_id, vm->id, sizeof page->vm_id);
        ARRAY_PUSH(&ledger->pages, page);
    }
    if ((check.deadlocks || !dump_may_lack_deadlocks(dump)) && check.time_ns >= page->check.time_ns) {
        page->check = check;
        page->checked_uid = vm->uid;
    }
    page->users++;
    pthread_mutex_unlock(&ledger->lock);

    pthread_mutex_lock(&page->ids_lock);
    process_ids_assign(&page->ids, dump);
    /* The next ids are then new ones, and not taken for the same. */
    if (!charge_page(ledger, page, vm->payer, page->ids.known.count))
        process_ids_clear(&page->ids);
    pthread_mutex_unlock(&page->ids_lock);

    pthread_mutex_lock(&ledger->lock);
    page->users--;
    pthread_mutex_unlock(&ledger->lock);
    return is_first;
}

void dump_ledger_keep_only(struct dump_ledger *ledger, const struct vm_info *running, size_t count, uint64_t listed_ns)
{
    struct map is_running = {0};
    for (size_t i = 0; i < count; i++)
        map_put(&is_running, hash_text(0, running[i].id), true);
    pthread_mutex_lock(&ledger->lock);
    size_t kept = 0;
    ARRAY_FOREACH (each, &ledger->pages) {
        struct ledger_page *page = *each;
        if (page->users || page->opened_ns >= listed_ns || map_get(&is_running, hash_text(0, page->vm_id))) {
            ledger->pages.items[kept++] = page;
        } else {
            process_ids_clear(&page->ids);
            free(page);
        }
    }
    ledger->pages.count = kept;
    pthread_mutex_unlock(&ledger->lock);
    map_free(&is_running);
}

struct deadlock_check dump_ledger_last_check(struct dump_ledger *ledger, const struct vm_info *vm, uint64_t now_ns)
{
    pthread_mutex_lock(&ledger->lock);
    const struct ledger_page *page = find_page(ledger, vm->id);
    bool holds = page && page->checked_uid == vm->uid && now_ns <= page->check.time_ns + ledger->check_life_ns;
    struct deadlock_check check = holds ? page->check : (struct deadlock_check){0};
    pthread_mutex_unlock(&ledger->lock);
    return check;
}
