#include "daemon/record/process_notes.h"

#include "profile/summary.h"
#include "util/clock.h"
#include "util/duration.h"

void process_notes_add(struct process_notes *notes, const struct process_reading *reading)
{
    if (reading->failure) {
        error_set(&notes->failure, 0, "%s", reading->failure);
        return;
    }
    notes->readings++;
    notes->periods_ns += reading->period_ns;
    notes->longest_period_ns = later_of(notes->longest_period_ns, reading->period_ns);
    notes->is_past_limit |= reading->is_past_limit;
    notes->partial_readings += reading->left_out > 0;
    notes->worst = reading->left_out > notes->worst.left_out ? *reading : notes->worst;
    notes->most_maybe_left_out = later_of(notes->most_maybe_left_out, reading->maybe_left_out);
    notes->may_lack_more |= reading->may_lack_more;
}

static void list_left_out(const struct process_notes *notes, note_list *list)
{
    if (notes->partial_readings)
        NOTE_ADD(list, "%s of %s readings left Processes out, as many as %s of %s. Their time is in [lost].",
                 count_format(notes->partial_readings).text, count_format(notes->readings).text,
                 count_format(notes->worst.left_out).text, count_format(notes->worst.processes).text);
    if (notes->most_maybe_left_out)
        NOTE_ADD(list,
                 "A reading left out Processes that may have terminated, as many as %s. Their time is counted "
                 "only if an earlier reading showed them.",
                 count_format(notes->most_maybe_left_out).text);
    if (notes->may_lack_more)
        NOTE_ADD(
            list,
            "For a time, no walk of a VM's heap had finished, so it may have had more Processes than are counted.");
}

void process_notes_list(const struct process_notes *notes, bool has_stopped, note_list *list)
{
    if (notes->longest_period_ns > NS_PER_S / PROCESS_READING_RATE_HZ)
        NOTE_ADD(list,
                 "Processes that did not run were sampled at %.3g Hz, lowered for the cost of reading them; "
                 "one sample stands for up to %s.",
                 (double)notes->readings * NS_PER_S / (double)notes->periods_ns,
                 duration_format(notes->longest_period_ns).text);
    else if (notes->readings)
        NOTE_ADD(list, "Processes that did not run were sampled at %d Hz.", PROCESS_READING_RATE_HZ);
    else if (!notes->failure.message[0])
        NOTE_ADD(list, "%s, so only running ones show.",
                 has_stopped ? "It ended before the Processes of a VM were found"
                             : "The Processes of a VM are still being looked for");
    list_left_out(notes, list);
    if (notes->is_past_limit)
        NOTE_ADD(list, "A VM has more Processes, frames or names than one reading holds, so some are left out.");
    if (notes->failure.message[0])
        NOTE_ADD(list, "A VM shows only its running Process: %s.", notes->failure.message);
}
