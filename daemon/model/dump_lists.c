#include "daemon/model/dump_lists.h"

enum {
    UNDECIDED = 0,
    NOT_BEHIND = UINT32_MAX, /* any other is 1 more than the index of a deadlock */
};

void process_lists_free(struct process_lists *lists)
{
    ARRAY_FOREACH (list, &lists->all)
        ARRAY_FREE(list);
    ARRAY_FREE(&lists->all);
}

static void add_empty_list(struct process_lists *lists)
{
    ARRAY_RESERVE(&lists->all, lists->all.count + 1);
    memset(&lists->all.items[lists->all.count++], 0, sizeof *lists->all.items);
}

/* 1 more than the index of the Process without which that one cannot go on, or 0. */
static uint32_t blocker_of(const struct dump *dump, uint32_t index)
{
    const struct dumped_process *process = &dump->processes.items[index];
    return cog_wait_needs_holder(process->wait) ? process->holder : 0;
}

struct process_lists dump_list_deadlocks(const struct dump *dump)
{
    struct process_lists deadlocks = {0};
    AUTO_FREE bool *is_listed = xcalloc(dump->processes.count + 1, sizeof *is_listed);
    for (uint32_t first = 0; first < dump->processes.count; first++) {
        if (is_listed[first] || !dump->processes.items[first].is_deadlocked)
            continue;
        add_empty_list(&deadlocks);
        __auto_type cycle = &deadlocks.all.items[deadlocks.all.count - 1];
        uint32_t next = first + 1;
        for (; next && !is_listed[next - 1] && dump->processes.items[next - 1].is_deadlocked;
             next = blocker_of(dump, next - 1)) {
            is_listed[next - 1] = true;
            ARRAY_PUSH(cycle, next - 1);
        }
        /* The sample may have shown that a member ran after all. */
        if (next != first + 1) {
            ARRAY_FREE(cycle);
            deadlocks.all.count--;
        }
    }
    return deadlocks;
}

struct process_lists dump_list_behind(const struct dump *dump, const struct process_lists *deadlocks)
{
    struct process_lists behind = {0};
    AUTO_FREE uint32_t *ends = xcalloc(dump->processes.count + 1, sizeof *ends); /* where each one's waits lead */
    AUTO_FREE bool *is_member = xcalloc(dump->processes.count + 1, sizeof *is_member);
    ARRAY_FOREACH (cycle, &deadlocks->all) {
        add_empty_list(&behind);
        ARRAY_FOREACH (member, cycle) {
            ends[*member] = behind.all.count;
            is_member[*member] = true;
        }
    }
    ARRAY(uint32_t) path = {0};
    for (uint32_t index = 0; index < dump->processes.count && behind.all.count; index++) {
        uint32_t next = index + 1;
        for (path.count = 0; next && ends[next - 1] == UNDECIDED; next = blocker_of(dump, next - 1)) {
            ends[next - 1] = NOT_BEHIND;
            ARRAY_PUSH(&path, next - 1);
        }
        ARRAY_FOREACH (each, &path)
            ends[*each] = next ? ends[next - 1] : NOT_BEHIND;
        if (ends[index] != NOT_BEHIND && !is_member[index])
            ARRAY_PUSH(&behind.all.items[ends[index] - 1], index);
    }
    ARRAY_FREE(&path);
    return behind;
}

static const uint32_t *frames_of(const struct dump *dump, const struct dumped_process *process)
{
    return (dump->detailed_frames.count ? dump->detailed_frames.items : dump->frames.items) + process->first_frame;
}

static size_t frame_bytes(const struct dumped_process *process)
{
    return ((size_t)process->native_count + process->smalltalk_count) * sizeof(uint32_t);
}

static uint64_t situation_of(const struct dumped_process *process)
{
    return (uint64_t)process->holder << 32 | process->state << 16 | process->wait.kind << 8 |
           process->wait.is_lock << 1 | process->wait.has_timeout;
}

static bool are_alike(const struct dump *dump, const struct dumped_process *a, const struct dumped_process *b)
{
    return situation_of(a) == situation_of(b) && frame_bytes(a) == frame_bytes(b) &&
           (!frame_bytes(a) || memcmp(frames_of(dump, a), frames_of(dump, b), frame_bytes(a)) == 0);
}

struct process_lists dump_list_groups(const struct dump *dump)
{
    struct process_lists groups = {0};
    struct map numbers = {0}; /* 1 more than the index of a group */
    for (uint32_t index = 0; index < dump->processes.count; index++) {
        const struct dumped_process *process = &dump->processes.items[index];
        uint64_t key = hash_word(0, situation_of(process)), number = 0;
        key = frame_bytes(process) ? hash_bytes(key, frames_of(dump, process), frame_bytes(process)) : key;
        while (!process->is_deadlocked && (number = map_get(&numbers, key)) &&
               !are_alike(dump, process, &dump->processes.items[groups.all.items[number - 1].items[0]]))
            key++;
        if (!number) {
            add_empty_list(&groups);
            number = groups.all.count;
        }
        if (!process->is_deadlocked)
            map_put(&numbers, key, number);
        ARRAY_PUSH(&groups.all.items[number - 1], index);
    }
    map_free(&numbers);
    return groups;
}
