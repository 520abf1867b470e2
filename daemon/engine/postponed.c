/* Examinations that have failed. A failure is no answer: the process is examined again for as long as it lives, and
 * until then its user is told why it is not listed. */
#include "daemon/engine/internal.h"

enum {
    RETRIES_PER_ROUND = 256, /* for one user; that takes a few percent of a core */
};

#define ROUND_NS NS_PER_S
#define DELAY_NS (2 * NS_PER_S)
/* Shorter than any sync waits, so that a request which gave up on an examination also hears of it. */
#define LATE_NS (400 * NS_PER_MS)

void postponed_add(struct examination *examination)
{
    examination->retry_ns = monotonic_ns() + DELAY_NS;
    examination->is_urgent = false;
    TAILQ_INSERT_TAIL(&examination->user->postponed, examination, link);
}

void postponed_remove(struct examination *examination)
{
    TAILQ_REMOVE(&examination->user->postponed, examination, link);
    examination->retry_ns = 0;
}

static bool is_current(const struct engine *engine, const struct examination *examination)
{
    return map_get_pointer(&engine->examinations, examination->pid) == examination;
}

static void retry_for(struct engine *engine, struct engine_user *user, uint64_t now_ns)
{
    struct examination *next = TAILQ_FIRST(&user->postponed);
    for (int done = 0; next && next->retry_ns <= now_ns && (done < RETRIES_PER_ROUND || engine->is_stopping); done++) {
        struct examination *examination = next;
        next = TAILQ_NEXT(examination, link);
        postponed_remove(examination);
        uint32_t uid;
        if (!engine->is_stopping && is_current(engine, examination) && proc_read_effective_uid(examination->pid, &uid))
            examination_begin(engine, examination);
        else
            examination_free(engine, examination);
    }
}

void postponed_retry(struct engine *engine, uint64_t now_ns)
{
    if (now_ns - engine->retried_ns < ROUND_NS && !engine->is_stopping)
        return;
    engine->retried_ns = now_ns;
    MAP_FOREACH (user, &engine->users)
        retry_for(engine, user->pointer, now_ns);
}

struct unexamined_request {
    struct message message;
    uint32_t viewer;
    bool with_denied;
    struct error lateness;
    struct unexamined *first;
    size_t count;
};

static void add_from(struct engine *engine, struct unexamined_request *request, const struct examinations *list)
{
    uint64_t now_ns = monotonic_ns();
    const struct examination *examination;
    TAILQ_FOREACH(examination, list, link)
    {
        bool is_missed = examination->failure || now_ns > examination->first_wanted.time_ns + LATE_NS;
        if (!is_missed || (examination->is_denied && !request->with_denied) ||
            !viewer_sees(request->viewer, examination->owner) || !is_current(engine, examination) ||
            map_get(&engine->vm_by_pid, examination->pid))
            continue;
        if (request->count < ENGINE_MAX_UNEXAMINED) {
            struct unexamined *entry = &request->first[request->count];
            /* The process may have ended, or changed its user, since the last attempt. */
            uint32_t uid;
            if (!proc_read_effective_uid(examination->pid, &uid) || !viewer_sees(request->viewer, uid))
                continue;
            entry->pid = examination->pid;
            error_set(&entry->reason, 0, "%s", examination->failure ?: request->lateness.message);
        }
        request->count++;
    }
}

static bool handle_list(struct engine *engine, struct message *message)
{
    struct unexamined_request *request = (struct unexamined_request *)message;
    MAP_FOREACH (entry, &engine->users) {
        const struct engine_user *user = entry->pointer;
        if (viewer_sees(request->viewer, entry->key)) {
            add_from(engine, request, &user->postponed);
            add_from(engine, request, &user->examinations);
        }
    }
    return true;
}

struct unexamined *engine_list_unexamined(struct engine *engine, uint32_t viewer, bool with_denied, size_t *count)
{
    struct unexamined_request request = {
        .viewer = viewer,
        .with_denied = with_denied,
        .lateness = {"the daemon still waits for its files, or for those of another process of its user"},
        .first = xcalloc(ENGINE_MAX_UNEXAMINED, sizeof *request.first)};
    engine_check_parser(engine, &request.lateness);
    loop_ask(engine, viewer, &request.message, handle_list);
    *count = request.count;
    return request.first;
}
