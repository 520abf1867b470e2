#include "daemon/push/push.h"

#include "daemon/push/message.h"
#include "daemon/push/parts.h"
#include "daemon/push/sender.h"
#include "util/clock.h"
#include "util/duration.h"
#include "util/map.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>

#define FIRST_BACKOFF_NS (500 * NS_PER_MS)
#define LONGEST_BACKOFF_NS (60 * NS_PER_S)
#define LONGEST_RETRY_AFTER_NS (300 * NS_PER_S)
#define CLOSING_NS (3 * NS_PER_S)
/* The server refuses a profile from further in the future, so a cursor that far ahead came from a wrong clock. */
#define MAX_LEAD_NS (600 * NS_PER_S)

struct push {
    const struct push_options *options;
    struct push_source source;
    struct sender *sender;
    pthread_t thread;
    bool has_thread;

    /* Only the push thread uses this group of fields. */
    struct cursor cursor;
    int cursor_fd;
    bool is_cursor_stuck;
    size_t max_stacks;
    uint64_t backoff_ns, retry_after_ns;

    pthread_mutex_t lock;
    pthread_cond_t closing;
    _Atomic uint64_t closed_ns; /* Unix time; 0 until then */
    struct push_status status;
};

static void save_cursor(struct push *push)
{
    int result = cursor_save(&push->cursor, push->cursor_fd);
    if (result < 0 && !push->is_cursor_stuck)
        log_warning("cannot write push.cursor (%s), so a restart would repeat or skip profiles", strerror(-result));
    push->is_cursor_stuck = result < 0;
}

static void move_cursor(struct push *push, uint64_t from_ns)
{
    bool has_sent = push->cursor.requests_done > 0;
    push->cursor = (struct cursor){.from_ns = from_ns};
    save_cursor(push);
    if (has_sent)
        fdatasync(push->cursor_fd);
    pthread_mutex_lock(&push->lock);
    push->status.sent_until_ns = from_ns;
    pthread_mutex_unlock(&push->lock);
}

/* Logs a change of state only: an outage makes one line, and its end another. */
static void note_answer(struct push *push, const struct answer *answer, uint64_t samples)
{
    bool is_accepted = answer->kind == ANSWER_ACCEPTED, is_rejected = answer->kind == ANSWER_REJECTED;
    pthread_mutex_lock(&push->lock);
    struct push_status *status = &push->status;
    bool was_failing = status->is_failing;
    status->is_failing = !is_accepted;
    status->accepted_requests += is_accepted;
    status->rejected_requests += is_rejected;
    status->failed_requests += !is_accepted && !is_rejected;
    status->sent_samples += is_accepted ? samples : 0;
    status->rejected_samples += is_rejected ? samples : 0;
    if (!is_accepted)
        status->error = answer->error;
    pthread_mutex_unlock(&push->lock);

    if (is_accepted && was_failing)
        log_info("pushing again");
    else if (!is_accepted && !was_failing)
        log_warning("%s: %s", is_rejected ? "a pushed profile was rejected" : "cannot push for now",
                    answer->error.message);
    else if (!is_accepted)
        log_debug("cannot push: %s", answer->error.message);
}

/* Returns false if the part must be sent again later. */
static bool send_part(struct push *push, const struct history_vm *vm, const struct parts *parts)
{
    struct cursor *cursor = &push->cursor;
    /* The server treats two profiles with the same labels and millisecond as replicas, so each request gets its own
     * millisecond. */
    uint64_t time_ns = cursor->from_ns + cursor->requests_done * NS_PER_MS % (cursor->to_ns - cursor->from_ns);
    struct part part;
    parts_cut(parts, cursor->stacks_done, push->max_stacks, time_ns, &part);
    AUTO_FREE char *body = message_make(vm, push->source.host, cursor, &part.pprof);
    buffer_free(&part.pprof);

    struct answer answer;
    sender_post(push->sender, body, &answer);
    if (answer.kind == ANSWER_TOO_LARGE && part.stack_count == 1)
        answer.kind = ANSWER_REJECTED;
    note_answer(push, &answer, part.samples);
    push->retry_after_ns = answer.retry_after_ns;
    if (answer.kind == ANSWER_TRY_AGAIN)
        return false;
    push->backoff_ns = 0;
    if (answer.kind == ANSWER_TOO_LARGE) {
        push->max_stacks = part.stack_count / 2;
        return true;
    }
    cursor->stacks_done += part.stack_count;
    cursor->requests_done++;
    save_cursor(push);
    return true;
}

static bool has_id(const struct history_vm *vm, void *id)
{
    return strcmp(vm->info.id, id) == 0;
}

static bool fail_to_read(struct push *push, const struct error *error)
{
    note_answer(push, &(struct answer){.kind = ANSWER_TRY_AGAIN, .error = *error}, 0);
    return false;
}

static bool send_vm(struct push *push, const struct history_vm *vm)
{
    struct cursor *cursor = &push->cursor;
    if (strcmp(cursor->vm_id, vm->info.id) != 0) {
        memcpy(cursor->vm_id, vm->info.id, sizeof cursor->vm_id);
        cursor->stacks_done = 0;
    }
    struct history_query query = {cursor->from_ns, cursor->to_ns, ALL_USERS, has_id, cursor->vm_id};
    struct profile *timed;
    struct error error;
    int result = history_profile(push->source.history, &query, HISTORY_TIMED, &timed, &error);
    if (result < 0)
        return result == -ENOENT || fail_to_read(push, &error);
    struct parts parts;
    parts_init(&parts, timed, cursor->from_ns, cursor->to_ns, &push->options->by);
    profile_free(timed);
    bool goes_on = true;
    while (goes_on && cursor->stacks_done < parts.stack_count)
        goes_on = send_part(push, vm, &parts);
    parts_free(&parts);
    return goes_on;
}

static int compare_ids(const void *left, const void *right)
{
    return strcmp(((const struct history_vm *)left)->info.id, ((const struct history_vm *)right)->info.id);
}

/* Lists the VMs that may have samples between the cursor and `to_ns`, sorted by id. */
static int list_vms(struct push *push, uint64_t to_ns, struct history_vm **vms, size_t *count, struct error *error)
{
    struct history_query query = {.from_ns = push->cursor.from_ns, .to_ns = to_ns, .uid = ALL_USERS};
    size_t listed = 0;
    int result = history_vms(push->source.history, &query, vms, &listed, error);
    *count = 0;
    for (size_t i = 0; i < listed; i++) {
        if ((*vms)[i].last_ns > query.from_ns && (*vms)[i].first_ns < to_ns)
            (*vms)[(*count)++] = (*vms)[i];
    }
    if (*count)
        qsort(*vms, *count, sizeof **vms, compare_ids);
    return result;
}

static bool send_window(struct push *push)
{
    AUTO_FREE struct history_vm *vms = NULL;
    size_t count;
    struct error error;
    engine_sync(push->source.engine, ALL_USERS);
    if (list_vms(push, push->cursor.to_ns, &vms, &count, &error) < 0)
        return fail_to_read(push, &error);
    for (size_t i = 0; i < count; i++) {
        if (strcmp(vms[i].info.id, push->cursor.vm_id) >= 0 && !send_vm(push, &vms[i]))
            return false;
    }
    move_cursor(push, push->cursor.to_ns);
    return true;
}

static uint64_t next_boundary(const struct push *push, uint64_t ns)
{
    return ns - ns % push->options->interval_ns + push->options->interval_ns;
}

static void skip_what_is_too_old(struct push *push, uint64_t now_ns)
{
    struct cursor *cursor = &push->cursor;
    if (cursor->from_ns > now_ns + MAX_LEAD_NS || cursor->to_ns > now_ns + MAX_LEAD_NS) {
        log_warning("the clock went back, so the push starts again from now");
        move_cursor(push, now_ns);
    }
    if (cursor->from_ns + push->options->max_age_ns >= now_ns)
        return;
    uint64_t from_ns = next_boundary(push, now_ns - push->options->max_age_ns);
    from_ns = from_ns > cursor->to_ns ? from_ns : cursor->to_ns;
    AUTO_FREE struct history_vm *vms = NULL;
    size_t count;
    if (list_vms(push, from_ns, &vms, &count, NULL) < 0 || count) {
        log_warning("%s of history grew too old to push; it can still be read on this host",
                    duration_format(from_ns - cursor->from_ns).text);
        pthread_mutex_lock(&push->lock);
        push->status.expired_ns += from_ns - cursor->from_ns;
        pthread_mutex_unlock(&push->lock);
    }
    move_cursor(push, from_ns);
}

/* Ends early when the daemon stops. */
static void pause_for(struct push *push, uint64_t ns)
{
    struct timespec end = timespec_of(monotonic_ns() + ns);
    malloc_trim(0);
    pthread_mutex_lock(&push->lock);
    while (!push->closed_ns && pthread_cond_clockwait(&push->closing, &push->lock, CLOCK_MONOTONIC, &end) == 0)
        continue;
    pthread_mutex_unlock(&push->lock);
}

/* Jitter for the delays, so that the hosts of a fleet do not all push at once. */
static uint64_t random_below(uint64_t limit)
{
    return hash_word(getpid(), monotonic_ns()) % limit;
}

static void back_off(struct push *push)
{
    push->backoff_ns = push->backoff_ns ? 2 * push->backoff_ns : FIRST_BACKOFF_NS;
    if (push->backoff_ns > LONGEST_BACKOFF_NS)
        push->backoff_ns = LONGEST_BACKOFF_NS;
    uint64_t own_ns = push->backoff_ns - random_below(push->backoff_ns / 2);
    uint64_t asked_ns = push->retry_after_ns < LONGEST_RETRY_AFTER_NS ? push->retry_after_ns : LONGEST_RETRY_AFTER_NS;
    pause_for(push, own_ns > asked_ns ? own_ns : asked_ns);
}

static void *push_history(void *argument)
{
    struct push *push = argument;
    struct cursor *cursor = &push->cursor;
    pthread_setname_np(pthread_self(), "push");
    uint64_t interval_ns = push->options->interval_ns;
    /* The fixed second gives the engine time to name the samples of a VM that has just started. */
    uint64_t delay_ns = NS_PER_S + random_below(interval_ns / 2);
    for (;;) {
        uint64_t closed_ns = push->closed_ns, now_ns = unix_ns();
        if (closed_ns && (cursor->from_ns >= closed_ns || now_ns > closed_ns + CLOSING_NS))
            return NULL;
        skip_what_is_too_old(push, now_ns);
        uint64_t to_ns = cursor->to_ns ?: next_boundary(push, cursor->from_ns);
        if (!closed_ns && now_ns < to_ns + delay_ns) {
            pause_for(push, to_ns + delay_ns - now_ns);
            continue;
        }
        if (!cursor->to_ns)
            cursor->to_ns = closed_ns > cursor->from_ns && closed_ns < to_ns ? closed_ns : to_ns;
        if (send_window(push))
            continue;
        if (push->closed_ns)
            return NULL;
        back_off(push);
    }
}

int push_open(struct push **opened, const struct push_options *options, const struct push_source *source,
              struct error *error)
{
    struct push *push = xcalloc(1, sizeof *push);
    *push = (struct push){.options = options, .source = *source, .cursor_fd = -1, .max_stacks = PART_MAX_STACKS};
    pthread_mutex_init(&push->lock, NULL);
    pthread_cond_init(&push->closing, NULL);
    int result = sender_new(&push->sender, options, error);
    if (result < 0 ||
        (result = push->cursor_fd = cursor_open(&push->cursor, source->state_dir, unix_ns(), error)) < 0) {
        push_close(push);
        return result;
    }
    save_cursor(push);
    push->status.sent_until_ns = push->cursor.from_ns;
    *opened = push;
    return 0;
}

int push_start(struct push *push, struct error *error)
{
    int result = pthread_create(&push->thread, NULL, push_history, push);
    push->has_thread = result == 0;
    return result ? error_set(error, -result, "cannot start the thread that pushes: %s", strerror(result)) : 0;
}

void push_close(struct push *push)
{
    if (!push)
        return;
    if (push->has_thread) {
        sender_set_deadline(push->sender, monotonic_ns() + CLOSING_NS);
        pthread_mutex_lock(&push->lock);
        push->closed_ns = unix_ns();
        pthread_cond_signal(&push->closing);
        pthread_mutex_unlock(&push->lock);
        pthread_join(push->thread, NULL);
    }
    sender_free(push->sender);
    close_at_scope_end(&push->cursor_fd);
    pthread_cond_destroy(&push->closing);
    pthread_mutex_destroy(&push->lock);
    free(push);
}

void push_status(struct push *push, struct push_status *status)
{
    pthread_mutex_lock(&push->lock);
    *status = push->status;
    pthread_mutex_unlock(&push->lock);
}
