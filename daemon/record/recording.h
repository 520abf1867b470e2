/* A recording: a sink that gathers the samples of a selection until something stops it.
 *
 * Every function may be called from any thread. Start one through recordings.h, which keeps the limits. */
#pragma once

#include "daemon/record/process_notes.h"
#include "daemon/record/source.h"
#include "daemon/record/survivors.h"
#include "daemon/record/target.h"
#include "profile/group.h"

enum stop_reason {
    NOT_STOPPED,
    STOP_DURATION,
    STOP_REQUEST,
    STOP_TARGET_ENDED,
    STOP_LIMIT,
};

const char *stop_reason_name(enum stop_reason reason);

struct recording_options {
    enum profile_mode mode;
    uint32_t rate_hz;
    uint64_t duration_ns; /* 0 for none */
    struct group_keys by; /* as it was asked for; only `every_process` changes what is recorded */
    enum frame_detail details;
    bool every_process;   /* in wall mode: also the Smalltalk Processes that do not run */
    bool without_sources; /* no lines or inlined calls of native code, and so no wait for debug information */
    bool in_slices;       /* it is read with recording_take_slice(): no source lines, and no limit on its length */
};

struct recording_progress {
    struct recording_options options;
    enum stop_reason stop_reason;
    bool is_launched, target_ended, is_over_share, has_lost_vm;
    uint64_t started_ns, elapsed_ns;
    uint64_t full_ns; /* when its user's recordings came to hold too much, or 0 */
    struct process_notes process_notes;
    struct survival survival; /* in retained mode */
    struct sample_counts counts;
    uint64_t total;            /* of the weights */
    ARRAY(struct vm_info) vms; /* past LIMIT_VMS, ended ones make room */
};

struct recording;

/* Takes the target over. The recording is armed when this returns, and the caller holds one reference. */
int recording_new(struct recording **result, struct target *target, const struct recording_options *options,
                  const struct recording_source *source, struct error *error);
struct recording *recording_ref(struct recording *recording);
void recording_unref(struct recording *recording);

static inline void recording_unref_at_scope_end(struct recording **recording)
{
    recording_unref(*recording);
}

#define AUTO_RECORDING __attribute__((cleanup(recording_unref_at_scope_end)))

const char *recording_id(const struct recording *recording);
const struct target *recording_target(const struct recording *recording);
uint32_t recording_uid(const struct recording *recording);
bool recording_is_stopped(struct recording *recording);
/* Stops it if its time or its memory is up, or its target has ended. Returns whether it still runs. */
bool recording_advance(struct recording *recording);
/* The first reason stays. All that was sampled until now is in it afterwards. */
void recording_stop(struct recording *recording, enum stop_reason reason);

/* Free `progress->vms`. */
void recording_progress(struct recording *recording, struct recording_progress *progress);

/* NULL while it runs. The first call waits for debug information. The profile lives as long as the recording. */
const struct profile *recording_profile(struct recording *recording);

/* The samples since the last slice. They stay charged to the user until recording_free_slice(). */
struct recording_slice {
    struct profile *profile;        /* its frames are as they were sampled: see listing_place_frame() */
    struct method_source **sources; /* by frame id, and each may be NULL; NULL without blocks and lines */
    struct charge bytes;
};

struct recording_slice recording_take_slice(struct recording *recording);
void recording_free_slice(struct recording_slice *slice);
