#include "client/heap_watch.h"

#include "client/query.h"
#include "client/signals.h"
#include "util/clock.h"
#include "util/duration.h"

#include <errno.h>

enum {
    POLL_MS = 500,
    LAST_POLL_MS = 50,
    PATIENCE_S = 8,
};

/* By then the daemon has discarded the watch. */
#define LONGEST_OUTAGE_NS (300 * NS_PER_S)

struct watch {
    struct connection *connection;
    char *path;
    char name[48];
    cJSON *state;               /* the last reply */
    uint64_t end_ns, answer_ns; /* monotonic */
};

/* A `duration_ns` starts the watch. */
static int ask(struct watch *watch, uint64_t duration_ns, struct error *error)
{
    AUTO_BUFFER struct buffer query = {0};
    query_add(&query, "name", watch->name);
    query_add(&query, "stop", signals_ask_to_stop() ? "1" : NULL);
    if (duration_ns)
        query_add_seconds(&query, "growth", duration_ns);
    cJSON *state;
    int result = api_call(watch->connection, "GET", watch->path, &query, &state, error);
    if (result == 0) {
        cJSON_Delete(watch->state);
        watch->state = state;
        watch->answer_ns = monotonic_ns();
    }
    return result;
}

static bool may_recover(const struct watch *watch, int result)
{
    uint64_t now_ns = monotonic_ns();
    if (now_ns > watch->answer_ns + LONGEST_OUTAGE_NS)
        return false;
    if (result == -EDQUOT)
        return true;
    return api_may_be_back(watch->connection, result) && !signals_ask_to_stop() &&
           now_ns < later_of(watch->end_ns, watch->answer_ns + PATIENCE_S * NS_PER_S);
}

static int await_end(struct watch *watch, struct error *error)
{
    for (int result = 0; strcmp(json_text(watch->state, "state"), "watching") == 0;) {
        bool is_near_end = signals_ask_to_stop() || monotonic_ns() + POLL_MS * NS_PER_MS > watch->end_ns;
        bool had_answer = result == 0;
        signals_sleep(is_near_end && had_answer ? LAST_POLL_MS : POLL_MS);
        result = ask(watch, 0, error);
        if (result == -ENOENT)
            return error_set(
                error, result,
                "the daemon no longer has the watch: it was restarted, or st-spyctl was suspended for long");
        if (result == -EINTR)
            return error_set(error, result, "interrupted while the daemon did not answer");
        if (result < 0 && !may_recover(watch, result))
            return result;
        if (result < 0 && had_answer)
            log_warning("%s; trying again, and Ctrl-C prints the growth so far", error->message);
    }
    return 0;
}

/* The daemon says this itself of a watch that it has seen end. */
static void note_loss(cJSON *growth, const struct watch *watch, const char *cause)
{
    AUTO_FREE char *note = xasprintf(
        "The watch was cut short: %s%s The daemon last answered after %s of the %s that were asked for.", cause,
        cause[strlen(cause) - 1] == '?' ? "" : ".", duration_format(json_ns(watch->state, "elapsed")).text,
        duration_format(json_ns(watch->state, "seconds")).text);
    cJSON_AddItemToArray(json_field(growth, "notes"), cJSON_CreateString(note));
    cJSON_AddStringToObject(growth, "cut_short", "failed");
}

static int conclude(const struct watch *watch, const cJSON *growth, struct error *error)
{
    const char *cause = json_text(watch->state, "error");
    if (!growth || strcmp(json_text(growth, "cut_short"), "failed") == 0)
        return error_set(error, -EIO, "%s", cause);
    if (*cause)
        log_warning("the VM has ended, so this is the growth up to the last count");
    return 0;
}

int heap_watch_follow(struct connection *connection, const char *heap_path, uint64_t duration_ns, cJSON **growth,
                      struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s/watch", heap_path);
    struct watch watch = {.connection = connection, .path = path};
    snprintf(watch.name, sizeof watch.name, "st-spyctl-%d-%llu", getpid(), (unsigned long long)unix_ns());
    int result = ask(&watch, duration_ns, error);
    if (result < 0)
        return result;

    signals_protect_work();
    log_info("watching the heap for %s; Ctrl-C ends it early", duration_format(duration_ns).text);
    connection->patience_s = PATIENCE_S;
    watch.end_ns = monotonic_ns() + duration_ns;
    result = await_end(&watch, error);
    *growth =
        cJSON_IsObject(json_field(watch.state, "growth")) ? cJSON_DetachItemFromObject(watch.state, "growth") : NULL;
    if (result == 0)
        result = conclude(&watch, *growth, error);
    else if (*growth)
        note_loss(*growth, &watch, error->message);
    cJSON_Delete(watch.state);
    return result;
}
