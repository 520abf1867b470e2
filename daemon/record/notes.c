#include "daemon/record/notes.h"

#include "daemon/host/clock.h"
#include "daemon/host/stated_limits.h"
#include "profile/group.h"
#include "profile/summary.h"
#include "util/duration.h"
#include "util/timestamp.h"

enum {
    MAX_NAMED_VMS = 8 /* each note is a header of a download, and a line above a flamegraph */
};

struct period {
    const struct recording_progress *progress;
    uint64_t from_ns, to_ns;
};

static bool is_within(const struct period *period, uint64_t time_ns)
{
    return time_ns >= period->from_ns && time_ns <= period->to_ns;
}

/* A VM may have been last seen just before the recording that took it in began. */
static bool has_ended_within(const struct period *period, const struct vm_info *vm)
{
    return is_within(period, vm->is_end_unknown ? later_of(vm->ended_ns, period->progress->started_ns) : vm->ended_ns);
}

static void append_event(struct buffer *note, const char *verb, const struct period *period, uint64_t time_ns)
{
    buffer_printf(note, " %s at %s", verb, timestamp_format_with_zone(clock_to_unix(time_ns)).text);
    if (!period->progress->options.in_slices && time_ns >= period->progress->started_ns)
        buffer_printf(note, " (%s into the recording)", duration_format(time_ns - period->progress->started_ns).text);
}

static char *describe_vm(const struct vm_info *vm, const struct caller *caller, const struct period *period)
{
    struct buffer note = {0};
    struct profile_track track = {.image = vm->image, .pid = caller_shown_pid(caller, vm)};
    bool has_started = is_within(period, vm->started_ns);
    group_append_name(&note, GROUP_VM, &track, PROFILE_NO_CPU);
    if (has_started)
        append_event(&note, "started", period, vm->started_ns);
    if (has_ended_within(period, vm)) {
        buffer_append_text(&note, has_started ? " and" : "");
        append_event(&note, vm->is_end_unknown ? "was last seen" : "ended", period, vm->ended_ns);
        buffer_append_text(&note, vm->is_end_unknown ? ", and ended while the daemon was frozen or held up" : "");
    }
    buffer_append_text(&note, ".");
    return buffer_take(&note);
}

/* Those that ended come first, so that they are the last to go unnamed. */
static void add_vm_notes(note_list *notes, const struct caller *caller, const struct period *period)
{
    size_t count = 0;
    for (int wants_ended = 1; wants_ended >= 0; wants_ended--) {
        ARRAY_FOREACH (vm, &period->progress->vms) {
            bool has_ended = has_ended_within(period, vm);
            if (has_ended == wants_ended && (has_ended || is_within(period, vm->started_ns)) && count++ < MAX_NAMED_VMS)
                ARRAY_PUSH(notes, describe_vm(vm, caller, period));
        }
    }
    if (count > MAX_NAMED_VMS)
        NOTE_ADD(notes, "%s%s more VM%s started or ended.", period->progress->vms.count >= LIMIT_VMS ? "At least " : "",
                 count_format(count - MAX_NAMED_VMS).text, count - MAX_NAMED_VMS == 1 ? "" : "s");
}

note_list notes_of_recording(const struct recording_progress *progress, const struct caller *caller, uint64_t since_ns)
{
    note_list notes = {0};
    struct period period = {progress, later_of(since_ns, progress->started_ns),
                            progress->started_ns + progress->elapsed_ns};
    /* A command's VMs start and end as a matter of course. */
    if (!progress->is_launched)
        add_vm_notes(&notes, caller, &period);
    if (progress->options.every_process && progress->vms.count)
        process_notes_list(&progress->process_notes, progress->stop_reason != NOT_STOPPED, &notes);
    survival_list_notes(&progress->survival, &notes);
    if (progress->is_over_share)
        NOTE_ADD(&notes, "Samples were lost because their user's VMs and recordings needed more than one user's share "
                         "of the daemon; lower the rate, or run fewer recordings at once.");
    if (progress->has_lost_vm)
        NOTE_ADD(&notes, "A VM changed its user or stopped being dumpable, and the time in which it was not yours is "
                         "left out.");
    if (progress->full_ns)
        NOTE_ADD(&notes,
                 "It stopped early, because recordings hold too much memory (at most %d MiB a user, %d MiB in all).",
                 LIMIT_RECORDED_MIB_PER_USER, LIMIT_RECORDED_MIB);
    return notes;
}
