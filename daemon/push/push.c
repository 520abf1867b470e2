#include "daemon/push/push.h"

#include "daemon/host/clock.h"
#include "daemon/push/courier.h"
#include "util/map.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>

#define FIRST_BACKOFF_NS (500 * NS_PER_MS)
#define LONGEST_BACKOFF_NS (60 * NS_PER_S)
#define LONGEST_RETRY_AFTER_NS (300 * NS_PER_S)
#define CURSOR_CHECK_NS (5 * NS_PER_S)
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
    struct courier courier;
    struct cursor cursor;
    bool is_cursor_stuck;

    struct ledger ledger;
    pthread_mutex_t lock;
    pthread_cond_t closing;
    _Atomic uint64_t closed_ns; /* 0 until then */
};

static void save_cursor(struct push *push, bool is_durable)
{
    int result = cursor_save(&push->cursor, push->source.state_dir, is_durable);
    if (result < 0 && !push->is_cursor_stuck)
        log_warning("cannot write push.cursor (%s), so a restart would repeat or skip profiles", strerror(-result));
    else if (result == 0 && push->is_cursor_stuck)
        log_info("push.cursor is written again");
    push->is_cursor_stuck = result < 0;
}

static void note_progress(void *push)
{
    save_cursor(push, false);
}

static void move_cursor(struct push *push, uint64_t from_ns)
{
    bool has_sent = push->cursor.requests_done > 0;
    push->cursor = (struct cursor){.from_ns = from_ns};
    save_cursor(push, has_sent);
    ledger_end_window(&push->ledger, from_ns);
}

static uint64_t next_boundary(const struct push *push, uint64_t ns)
{
    return ns - ns % push->options->interval_ns + push->options->interval_ns;
}

static void skip_what_is_too_old(struct push *push, uint64_t now_ns)
{
    struct cursor *cursor = &push->cursor;
    if (cursor->from_ns > now_ns + MAX_LEAD_NS || cursor->to_ns > now_ns + MAX_LEAD_NS) {
        log_warning("push.cursor is ahead of history, so the push starts again from now");
        move_cursor(push, now_ns);
    }
    if (cursor->from_ns + push->options->max_age_ns >= now_ns)
        return;
    uint64_t from_ns = next_boundary(push, now_ns - push->options->max_age_ns);
    from_ns = from_ns > cursor->to_ns ? from_ns : cursor->to_ns;
    if (courier_has_samples(&push->courier, cursor->from_ns, from_ns))
        ledger_add_expired(&push->ledger, from_ns - cursor->from_ns);
    move_cursor(push, from_ns);
}

/* Ends early when the daemon stops. The state folder may have been deleted and made anew at any time, so the cursor's
 * file is looked for meanwhile. */
static void pause_for(struct push *push, uint64_t ns)
{
    malloc_trim(0);
    for (uint64_t now_ns = monotonic_ns(), end_ns = now_ns + ns; now_ns < end_ns; now_ns = monotonic_ns()) {
        struct timespec until = deadline_of(end_ns - now_ns < CURSOR_CHECK_NS ? end_ns : now_ns + CURSOR_CHECK_NS);
        pthread_mutex_lock(&push->lock);
        while (!push->closed_ns && pthread_cond_clockwait(&push->closing, &push->lock, CLOCK_MONOTONIC, &until) == 0)
            continue;
        pthread_mutex_unlock(&push->lock);
        if (!cursor_exists(push->source.state_dir))
            save_cursor(push, false);
        if (push->closed_ns)
            return;
    }
}

/* Jitter for the delays, so that the hosts of a fleet do not all push at once. */
static uint64_t random_below(uint64_t limit)
{
    return hash_word(getpid(), monotonic_ns()) % limit;
}

static void back_off(struct push *push)
{
    const struct courier *courier = &push->courier;
    uint64_t backoff_ns = FIRST_BACKOFF_NS;
    for (unsigned i = 1; i < courier->failures && backoff_ns < LONGEST_BACKOFF_NS; i++)
        backoff_ns = 2 * backoff_ns < LONGEST_BACKOFF_NS ? 2 * backoff_ns : LONGEST_BACKOFF_NS;
    uint64_t own_ns = backoff_ns - random_below(backoff_ns / 2);
    uint64_t asked_ns =
        courier->retry_after_ns < LONGEST_RETRY_AFTER_NS ? courier->retry_after_ns : LONGEST_RETRY_AFTER_NS;
    pause_for(push, own_ns > asked_ns ? own_ns : asked_ns);
}

static void *push_history(void *argument)
{
    struct push *push = argument;
    struct cursor *cursor = &push->cursor;
    pthread_setname_np(pthread_self(), "push");
    uint64_t interval_ns = push->options->interval_ns;
    uint64_t delay_ns = PUSH_SETTLING_NS + random_below(interval_ns / 2);
    for (;;) {
        uint64_t closed_ns = push->closed_ns, now_ns = steady_ns();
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
        if (courier_send_window(&push->courier, cursor, note_progress, push)) {
            move_cursor(push, cursor->to_ns);
            continue;
        }
        if (push->closed_ns)
            return NULL;
        back_off(push);
    }
}

int push_open(struct push **opened, const struct push_options *options, const struct push_source *source,
              struct error *error)
{
    struct push *push = xcalloc(1, sizeof *push);
    *push = (struct push){.options = options, .source = *source};
    pthread_mutex_init(&push->lock, NULL);
    pthread_mutex_init(&push->ledger.lock, NULL);
    pthread_cond_init(&push->closing, NULL);
    int result = sender_new(&push->sender, options, error);
    if (result < 0 || (result = cursor_load(&push->cursor, source->state_dir, steady_ns(), error)) < 0) {
        push_close(push);
        return result;
    }
    push->courier =
        (struct courier){.options = options, .source = &push->source, .sender = push->sender, .ledger = &push->ledger};
    save_cursor(push, false);
    ledger_end_window(&push->ledger, push->cursor.from_ns);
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
        push->closed_ns = steady_ns();
        pthread_cond_signal(&push->closing);
        pthread_mutex_unlock(&push->lock);
        pthread_join(push->thread, NULL);
    }
    sender_free(push->sender);
    courier_free(&push->courier);
    pthread_mutex_destroy(&push->ledger.lock);
    pthread_cond_destroy(&push->closing);
    pthread_mutex_destroy(&push->lock);
    free(push);
}

void push_status(struct push *push, struct push_status *status)
{
    ledger_status(&push->ledger, status);
}
