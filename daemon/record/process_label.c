#include "daemon/record/process_label.h"

#include "profile/group.h"
#include "util/frame_names.h"

static bool is_block(const char *frame)
{
    return strncmp(frame, BLOCK_PREFIX, strlen(BLOCK_PREFIX)) == 0;
}

const char *process_origin(const char *const outermost[PROCESS_ORIGIN_DEPTH])
{
    if (!outermost[0] || !strstr(outermost[0], ">>"))
        return NULL;
    if (!strstr(outermost[0], "BlockClosure>>newProcess"))
        return outermost[0];
    /* The primitive that activates the block has a frame if it failed at first. */
    bool has_activation = outermost[1] && !is_block(outermost[1]) && strstr(outermost[1], "BlockClosure>>value");
    const char *forked = outermost[1 + has_activation];
    return forked && is_block(forked) ? forked : NULL;
}

char *process_label(const struct profile_track *track, const char *origin)
{
    struct buffer label = {0};
    group_append_name(&label, GROUP_PROCESS, track, PROFILE_NO_CPU);
    if (origin && !(track->process_name && *track->process_name))
        buffer_printf(&label, " from %s", origin);
    return buffer_take(&label);
}

struct dump_labels {
    const struct dump *dump;
    struct map counts, given; /* by the hash of a label */
};

static char *plain_label(const struct dump *dump, const struct dumped_process *process)
{
    const char *outermost[PROCESS_ORIGIN_DEPTH] = {0};
    uint32_t end = process->first_frame + process->native_count + process->smalltalk_count;
    for (uint32_t i = 0; i < PROCESS_ORIGIN_DEPTH && i < process->smalltalk_count; i++)
        outermost[i] = dump->names.texts.items[dump->frames.items[end - 1 - i]];
    struct profile_track track = {.process_name = dump->names.texts.items[process->name],
                                  .process_id = process->hash,
                                  .priority = process->priority};
    return process_label(&track, process_origin(outermost));
}

static uint64_t count_one_more(struct map *counts, const char *label)
{
    uint64_t key = hash_text(0, label), count = map_get(counts, key) + 1;
    map_put(counts, key, count);
    return count;
}

struct dump_labels *dump_labels_new(const struct dump *dump)
{
    struct dump_labels *labels = xmemdup(&(struct dump_labels){.dump = dump}, sizeof *labels);
    ARRAY_FOREACH (process, &dump->processes) {
        AUTO_FREE char *label = plain_label(dump, process);
        count_one_more(&labels->counts, label);
    }
    return labels;
}

void dump_labels_free(struct dump_labels *labels)
{
    map_free(&labels->counts);
    map_free(&labels->given);
    free(labels);
}

char *dump_labels_next(struct dump_labels *labels, const struct dumped_process *process)
{
    AUTO_FREE char *label = plain_label(labels->dump, process);
    uint32_t count = map_get(&labels->counts, hash_text(0, label));
    if (count == 1)
        return xstrdup(label);
    return xasprintf("%s, %u of %u alike", label, (uint32_t)count_one_more(&labels->given, label), count);
}
