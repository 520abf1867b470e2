#include "daemon/push/courier.h"

#include "daemon/host/clock.h"
#include "daemon/push/message.h"
#include "daemon/push/parts.h"

#include <errno.h>

enum {
    /* After this many equal refusals of one part, waiting alone is no longer trusted to cure them. */
    PATIENCE = 3,
};

/* One VM's window. */
struct load {
    const struct history_vm *vm;
    struct parts parts;
};

static int compare_ids(const void *left, const void *right)
{
    return strcmp(((const struct history_vm *)left)->info.id, ((const struct history_vm *)right)->info.id);
}

/* Lists the VMs that may have samples in the window, sorted by id. */
static int list_vms(const struct courier *courier, const struct cursor *window, struct history_vm **vms, size_t *count,
                    struct error *error)
{
    struct history_query query = {.from_ns = window->from_ns, .to_ns = window->to_ns, .uid = ALL_USERS};
    size_t listed = 0;
    int result = history_vms(courier->source->history, &query, vms, &listed, error);
    *count = 0;
    for (size_t i = 0; i < listed; i++) {
        if ((*vms)[i].last_ns > query.from_ns && (*vms)[i].first_ns < query.to_ns)
            (*vms)[(*count)++] = (*vms)[i];
    }
    if (*count)
        qsort(*vms, *count, sizeof **vms, compare_ids);
    return result;
}

bool courier_has_samples(const struct courier *courier, uint64_t from_ns, uint64_t to_ns)
{
    AUTO_FREE struct history_vm *vms = NULL;
    size_t count;
    return list_vms(courier, &(struct cursor){.from_ns = from_ns, .to_ns = to_ns}, &vms, &count, NULL) < 0 || count;
}

static bool has_id(const struct history_vm *vm, void *id)
{
    return strcmp(vm->info.id, id) == 0;
}

/* Moves the cursor to the load's VM, past what was sent of it. Free `load->parts` in any case. */
static int read_load(const struct courier *courier, struct load *load, struct cursor *cursor, struct error *error)
{
    if (strcmp(cursor->vm_id, load->vm->info.id) != 0) {
        memcpy(cursor->vm_id, load->vm->info.id, sizeof cursor->vm_id);
        cursor->stacks_done = 0;
    }
    ARRAY_FOREACH (ahead, &courier->sent_ahead) {
        if (ahead->from_ns == cursor->from_ns && strcmp(ahead->vm_id, cursor->vm_id) == 0 &&
            ahead->stacks_done > cursor->stacks_done)
            cursor->stacks_done = ahead->stacks_done;
    }
    struct history_query query = {.from_ns = cursor->from_ns,
                                  .to_ns = cursor->to_ns,
                                  .uid = ALL_USERS,
                                  .accepts = has_id,
                                  .context = cursor->vm_id};
    struct profile *timed;
    int result = history_profile(courier->source->history, &query, HISTORY_TIMED, &timed, error);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    parts_init(&load->parts, timed, cursor->from_ns, cursor->to_ns, &courier->options->by);
    profile_free(timed);
    return 0;
}

/* Posts the part at the cursor, and returns it without its bytes. */
static struct part post(struct courier *courier, const struct load *load, const struct cursor *cursor,
                        struct answer *answer)
{
    /* The server treats two profiles with the same labels and millisecond as replicas, so each request gets its own
     * millisecond. */
    uint64_t time_ns = cursor->from_ns + cursor->requests_done * NS_PER_MS % (cursor->to_ns - cursor->from_ns);
    /* The clock as it is now has the best chance of agreeing with the server's. */
    time_ns += clock_offset_at(steady_ns());
    struct part part;
    parts_cut(&load->parts, cursor->stacks_done,
              lessons_find(&courier->lessons, cursor->vm_id, monotonic_ns()).max_stacks, time_ns, &part);
    AUTO_FREE char *body = message_make(load->vm, courier->source->host, cursor, &part.pprof);
    buffer_free(&part.pprof);
    sender_post(courier->sender, body, answer);
    return part;
}

/* Whether the server accepts a part of another VM, from the newest whole window. That part is not sent again when its
 * turn comes. */
static bool accepts_another_vm(struct courier *courier, const struct cursor *stuck)
{
    uint64_t interval_ns = courier->options->interval_ns, settled_ns = steady_ns() - PUSH_SETTLING_NS;
    struct cursor ahead = {.to_ns = settled_ns - settled_ns % interval_ns};
    ahead.from_ns = ahead.to_ns - interval_ns;
    bool is_same_window = ahead.from_ns < stuck->to_ns;
    if (is_same_window)
        ahead = (struct cursor){.from_ns = stuck->from_ns, .to_ns = stuck->to_ns};
    /* The parts that are sent in their turn count their milliseconds from the window's start. */
    ahead.requests_done = (ahead.to_ns - ahead.from_ns) / NS_PER_MS - 1 - courier->sent_ahead.count;

    AUTO_FREE struct history_vm *vms = NULL;
    size_t count;
    engine_sync(courier->source->engine, ALL_USERS);
    list_vms(courier, &ahead, &vms, &count, NULL);
    for (size_t i = 0; i < count; i++) {
        /* Each try begins at another VM, since several may be refused. */
        struct load load = {.vm = &vms[(i + courier->failures) % count]};
        int order = strcmp(load.vm->info.id, stuck->vm_id);
        if (order == 0 || (is_same_window && order < 0) ||
            lessons_find(&courier->lessons, load.vm->info.id, monotonic_ns()).refused_status)
            continue;
        if (read_load(courier, &load, &ahead, NULL) < 0 || ahead.stacks_done >= load.parts.stack_count) {
            parts_free(&load.parts);
            continue;
        }
        struct answer answer;
        struct part part = post(courier, &load, &ahead, &answer);
        parts_free(&load.parts);
        if (answer.kind != ANSWER_ACCEPTED)
            return false;
        ledger_add_answer(courier->ledger, &answer, &load.vm->info, part.samples);
        ahead.stacks_done += part.stack_count;
        ARRAY_PUSH(&courier->sent_ahead, ahead);
        return true;
    }
    return false;
}

/* Makes the answer's kind say what to do with the part, and learns from it. */
static void judge(struct courier *courier, struct answer *answer, const struct part *part, const char *vm_id)
{
    struct lesson lesson = lessons_find(&courier->lessons, vm_id, monotonic_ns()), before = lesson;
    courier->same_failures = answer->status == courier->last_status ? courier->same_failures + 1 : 1;
    courier->last_status = answer->status;
    /* A rate limiter never passes a profile that is larger than its burst. */
    if (answer->kind == ANSWER_TOO_LARGE || (answer->is_over_rate && courier->same_failures % PATIENCE == 0))
        lesson.max_stacks = part->stack_count / 2 ?: lesson.max_stacks;
    if ((answer->kind == ANSWER_TOO_LARGE && part->stack_count == 1) ||
        (answer->may_concern_profile && answer->status == lesson.refused_status))
        answer->kind = ANSWER_REJECTED;
    if (answer->status != lesson.refused_status)
        lesson.refused_status = 0;
    if (lesson.max_stacks != before.max_stacks || lesson.refused_status != before.refused_status)
        lessons_keep(&courier->lessons, &lesson, monotonic_ns());
}

/* A new profile is rejected for its time only while one of the two clocks is wrong. Then it waits for the cure. */
static void judge_clocks(struct courier *courier, struct answer *answer, const struct cursor *cursor)
{
    bool is_new = steady_ns() < cursor->to_ns + courier->options->interval_ns + 120 * NS_PER_S;
    if (answer->is_out_of_time && (is_new || courier->clocks_disagree)) {
        courier->clocks_disagree = true;
        answer->kind = ANSWER_TRY_AGAIN;
    }
    courier->clocks_disagree &= answer->kind != ANSWER_ACCEPTED;
}

/* Returns false if the part must be sent again later. */
static bool send_part(struct courier *courier, const struct load *load, struct cursor *cursor)
{
    struct answer answer;
    struct part part = post(courier, load, cursor, &answer);
    judge_clocks(courier, &answer, cursor);
    judge(courier, &answer, &part, cursor->vm_id);
    ledger_add_answer(courier->ledger, &answer, &load->vm->info, part.samples);
    courier->retry_after_ns = answer.retry_after_ns;
    if (answer.kind != ANSWER_TRY_AGAIN) {
        courier->failures = courier->same_failures = 0;
        cursor->stacks_done += answer.kind == ANSWER_TOO_LARGE ? 0 : part.stack_count;
        cursor->requests_done += answer.kind != ANSWER_TOO_LARGE;
        return true;
    }
    courier->failures++;
    if (!answer.may_concern_profile || courier->same_failures < PATIENCE || !accepts_another_vm(courier, cursor))
        return false;
    /* The part gets one more try, at once, since an outage may have just ended. */
    struct lesson lesson = lessons_find(&courier->lessons, cursor->vm_id, monotonic_ns());
    lesson.refused_status = answer.status;
    lessons_keep(&courier->lessons, &lesson, monotonic_ns());
    return true;
}

static bool fail_to_read(struct courier *courier, const struct error *error)
{
    ledger_add_answer(courier->ledger, &(struct answer){.kind = ANSWER_TRY_AGAIN, .error = *error}, NULL, 0);
    courier->failures++;
    courier->retry_after_ns = 0;
    return false;
}

bool courier_send_window(struct courier *courier, struct cursor *cursor, void (*on_progress)(void *context),
                         void *context)
{
    for (size_t i = courier->sent_ahead.count; i-- > 0;) {
        if (courier->sent_ahead.items[i].from_ns < cursor->from_ns)
            ARRAY_REMOVE(&courier->sent_ahead, i);
    }
    AUTO_FREE struct history_vm *vms = NULL;
    size_t count;
    struct error error;
    engine_sync(courier->source->engine, ALL_USERS);
    bool goes_on = list_vms(courier, cursor, &vms, &count, &error) == 0 || fail_to_read(courier, &error);
    for (size_t i = 0; goes_on && i < count; i++) {
        if (strcmp(vms[i].info.id, cursor->vm_id) < 0)
            continue;
        struct load load = {.vm = &vms[i]};
        goes_on = read_load(courier, &load, cursor, &error) == 0 || fail_to_read(courier, &error);
        while (goes_on && cursor->stacks_done < load.parts.stack_count && (goes_on = send_part(courier, &load, cursor)))
            on_progress(context);
        parts_free(&load.parts);
    }
    if (goes_on)
        courier->failures = 0;
    return goes_on;
}

void courier_free(struct courier *courier)
{
    lessons_free(&courier->lessons);
    ARRAY_FREE(&courier->sent_ahead);
}
