#include "profile/group.h"

#include <errno.h>

static const char *const key_names[GROUP_KEY_COUNT] = {"vm", "thread", "process", "cpu"};

const char *group_key_name(enum group_key key)
{
    return key_names[key];
}

bool group_keys_have(const struct group_keys *keys, enum group_key key)
{
    for (uint32_t i = 0; i < keys->count; i++) {
        if (keys->keys[i] == key)
            return true;
    }
    return false;
}

void group_keys_add(struct group_keys *keys, enum group_key key)
{
    if (!group_keys_have(keys, key))
        keys->keys[keys->count++] = key;
}

int group_keys_parse(struct group_keys *keys, const char *text, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(text);
    char *rest = NULL;
    for (char *name = strtok_r(copy, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest)) {
        enum group_key key = GROUP_VM;
        while (key < GROUP_KEY_COUNT && strcmp(name, key_names[key]) != 0)
            key++;
        if (key == GROUP_KEY_COUNT)
            return error_set(error, -EINVAL, "cannot group by '%.60s'; the keys are vm, thread, process and cpu", name);
        group_keys_add(keys, key);
    }
    return 0;
}

static bool is_known(const char *text)
{
    return text && *text;
}

static void append_process_name(struct buffer *name, const struct profile_track *track)
{
    if (is_known(track->process_name) && !track->priority)
        buffer_printf(name, "Process %s", track->process_name);
    else if (is_known(track->process_name))
        buffer_printf(name, "Process %s (priority %u)", track->process_name, track->priority);
    else if (track->process_id)
        buffer_printf(name, "Process #%u (priority %u)", track->process_id, track->priority);
    else if (track->priority)
        buffer_printf(name, "Process (priority %u)", track->priority);
    else
        buffer_append_text(name, "No Smalltalk Process");
}

void group_append_name(struct buffer *name, enum group_key key, const struct profile_track *track, uint16_t cpu)
{
    if (key == GROUP_VM && is_known(track->image))
        buffer_printf(name, "VM %s (pid %u)", basename(track->image), track->pid);
    else if (key == GROUP_VM)
        buffer_printf(name, "VM (pid %u)", track->pid);
    else if (key == GROUP_THREAD && is_known(track->thread_name))
        buffer_printf(name, "Thread %s (tid %u)", track->thread_name, track->tid);
    else if (key == GROUP_THREAD)
        buffer_printf(name, "Thread (tid %u)", track->tid);
    else if (key == GROUP_PROCESS)
        append_process_name(name, track);
    else if (cpu != PROFILE_NO_CPU)
        buffer_printf(name, "CPU #%u", cpu);
    else
        buffer_append_text(name, "CPU unknown");
}

const struct profile_track *group_track_of(const struct profile *profile, const struct profile_sample *sample)
{
    static const struct profile_track nobody;
    return sample->track < profile->tracks.count ? &profile->tracks.items[sample->track] : &nobody;
}
