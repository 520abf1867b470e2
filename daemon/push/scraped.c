#include "daemon/push/scraped.h"

#include "daemon/model/labels.h"
#include "daemon/push/parts.h"
#include "daemon/push/series.h"
#include "profile/summary.h"

/* A recording forgets ended VMs once it has seen too many. Of those, only the track's image is left. */
static struct vm_info vm_of(const struct profile_track *track, const struct vm_info *vms, size_t count)
{
    for (size_t i = 0; track->vm_id && i < count; i++) {
        if (strcmp(vms[i].id, track->vm_id) == 0)
            return vms[i];
    }
    struct vm_info forgotten = {0};
    snprintf(forgotten.image, sizeof forgotten.image, "%s", track->image ?: "");
    return forgotten;
}

static void label_track(struct profile *profile, uint32_t id, const struct vm_info *vm,
                        const struct scraped_options *options)
{
    const struct profile_track *track = &profile->tracks.items[id];
    AUTO_LABEL_SET struct label_set labels = {0};
    series_add_labels(&labels, vm, options->daemon_labels, options->host, SERIES_MAX_SCRAPED_LABELS);
    label_set_add(&labels, "vm", group_keys_have(&options->by, GROUP_VM) ? track->vm_id ?: "" : "");
    label_set_add(&labels, "thread", track->thread_name ?: "");
    label_set_add(&labels, "process", track->process_name ?: "");
    ARRAY_FOREACH (label, &labels.all)
        profile_add_track_label(profile, id, label->name, label->value);
}

struct profile *scraped_profile(const struct profile *recorded, const struct vm_info *vms, size_t vm_count,
                                const struct scraped_options *options)
{
    struct profile *profile = profile_new(recorded->mode, recorded->rate_hz);
    profile->start_ns = recorded->start_ns;
    profile->end_ns = recorded->end_ns;
    ARRAY_FOREACH (label, &recorded->labels) {
        if (strcmp(label->key, PROFILE_NOTE_KEY) == 0)
            profile_add_label(profile, label->key, label->value);
    }

    struct group_keys by = options->by;
    group_keys_add(&by, GROUP_VM);
    AUTO_FREE uint32_t *tracks = xcalloc(recorded->tracks.count, sizeof *tracks);
    for (size_t i = 0; i < recorded->tracks.count; i++) {
        struct vm_info vm = vm_of(&recorded->tracks.items[i], vms, vm_count);
        AUTO_FREE char *service = labels_service_name(options->daemon_labels, &vm);
        size_t known = profile->tracks.count;
        tracks[i] = services_have(options->left_out, service)
                        ? UINT32_MAX
                        : parts_copy_track(profile, &recorded->tracks.items[i], &by);
        if (profile->tracks.count > known)
            label_track(profile, tracks[i], &vm, options);
    }

    AUTO_FREE uint32_t *frames = xcalloc(recorded->frames.count, sizeof *frames);
    struct stack_copier copier = {profile, recorded, frames};
    ARRAY_FOREACH (sample, &recorded->samples) {
        if (tracks[sample->track] == UINT32_MAX)
            continue;
        struct profile_sample copy = *sample;
        copy.track = tracks[sample->track];
        copy.cpu = PROFILE_NO_CPU;
        parts_copy_stack(&copier, &copy);
        profile_add_sample(profile, &copy);
    }
    return profile;
}
