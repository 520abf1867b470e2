/* The loop's time, by user. It passes in turns, of which each step has two: one for records, and one for messages. In a
 * turn each user may take what their account allows, and what they take beyond that comes out of their next turns. */
#include "daemon/engine/internal.h"

struct engine_user *users_find(struct engine *engine, uint32_t uid)
{
    struct engine_user *user = map_get_pointer(&engine->users, uid);
    if (!user) {
        user = xcalloc(1, sizeof *user);
        user->account = account_of(engine->accounts, uid);
        user->loop_time = (struct charge){user->account, RESOURCE_LOOP_NS, 0};
        user->stack_serials.bytes = (struct charge){user->account, RESOURCE_NAME_BYTES, 0};
        TAILQ_INIT(&user->examinations);
        TAILQ_INIT(&user->postponed);
        map_put_pointer(&engine->users, uid, user);
    }
    return user;
}

bool user_has_time(const struct engine_user *user)
{
    return account_has_room(user->account, RESOURCE_LOOP_NS);
}

/* How long the loop's thread has not run since the last call. */
static uint64_t take_time_off_cpu(struct engine *engine)
{
    uint64_t before_ns = engine->off_cpu_ns;
    engine->off_cpu_ns = later_of(before_ns, monotonic_ns() - clock_ns(CLOCK_THREAD_CPUTIME_ID));
    return engine->off_cpu_ns - before_ns;
}

void users_begin_step(struct engine *engine)
{
    take_time_off_cpu(engine);
}

/* On a busy host the loop is preempted, which is not the user's doing. The thread's CPU clock shows that, but is too
 * slow to read for every sample. */
uint64_t user_spend(struct engine *engine, struct engine_user *user, uint64_t since_ns)
{
    uint64_t now_ns = monotonic_ns(), spent_ns = now_ns - since_ns;
    uint64_t off_cpu_ns = spent_ns > NS_PER_MS ? take_time_off_cpu(engine) : 0;
    spent_ns -= off_cpu_ns < spent_ns ? off_cpu_ns : spent_ns;
    if (user->loop_time.amount == 0 && spent_ns)
        ARRAY_PUSH(&engine->busy_users, user);
    charge_set(&user->loop_time, user->loop_time.amount + spent_ns);
    return now_ns;
}

uint64_t users_end_turn(struct engine *engine)
{
    size_t kept = 0;
    uint64_t most_ns = 0;
    ARRAY_FOREACH (user, &engine->busy_users) {
        struct charge *time = &(*user)->loop_time;
        uint64_t turn_ns = account_limit(time->account, RESOURCE_LOOP_NS)->per_user;
        most_ns = later_of(most_ns, time->amount);
        charge_set(time, later_of(time->amount, turn_ns) - turn_ns);
        if (time->amount)
            engine->busy_users.items[kept++] = *user;
    }
    engine->busy_users.count = kept;
    return most_ns;
}

void users_free(struct engine *engine)
{
    MAP_FOREACH (entry, &engine->users) {
        struct engine_user *user = entry->pointer;
        stack_serials_clear(&user->stack_serials);
        free(user);
    }
    map_free(&engine->users);
    ARRAY_FREE(&engine->busy_users);
}
