#include "daemon/model/dump.h"

#include "profile/summary.h"
#include "util/buffer.h"
#include "util/frame_names.h"

void dump_free(struct dump *dump)
{
    ARRAY_FREE(&dump->processes);
    ARRAY_FREE(&dump->frames);
    text_table_free(&dump->names);
    ARRAY_FREE(&dump->detailed_frames);
    ARRAY_FOREACH (note, &dump->detail_notes)
        free(*note);
    ARRAY_FREE(&dump->detail_notes);
    *dump = (struct dump){0};
}

bool dump_may_lack_more(const struct dump *dump)
{
    return dump->notes & (DUMP_LACKS_COUNT | DUMP_LACKS_PROCESSES | DUMP_PAST_LIMIT | DUMP_IN_COLLECTION);
}

bool dump_may_lack_deadlocks(const struct dump *dump)
{
    uint32_t doubts = DUMP_UNCONFIRMED_CYCLE | DUMP_LACKS_HOLDERS | DUMP_CUT_HOLDERS | DUMP_OUT_OF_TIME |
                      DUMP_KEPT_MOVING | DUMP_DAMAGED | DUMP_PAST_PROCESS_LIMIT | DUMP_PAST_OBJECT_LIMIT;
    return !dump->has_locks || dump->notes & doubts || dump_may_lack_more(dump);
}

uint32_t dump_count_truncated(const struct dump *dump)
{
    uint32_t count = 0;
    ARRAY_FOREACH (process, &dump->processes) {
        if (!process->smalltalk_count)
            continue;
        uint32_t root = dump->frames.items[process->first_frame + process->native_count + process->smalltalk_count - 1];
        count += strcmp(dump->names.texts.items[root], NAME_OF_TRUNCATED) == 0;
    }
    return count;
}

static const struct {
    enum dump_note note;
    const char *text;
} causes[] = {
    {DUMP_LACKS_PROCESSES,
     "Processes may be missing: the dump ran out of time, the VM kept moving its objects, or a part "
     "of its heap made no sense."},
    {DUMP_PAST_LIMIT, "The VM has more Processes, frames or names than a dump holds, so some are left out."},
    {DUMP_OUT_OF_TIME, "Processes may be missing: the dump ran out of time."},
    {DUMP_MET_FULL_GC,
     "The VM collected its whole heap meanwhile. A dump waits for that, and then walks the heap again."},
    {DUMP_KEPT_MOVING, "Processes may be missing: the VM kept moving its objects."},
    {DUMP_DAMAGED, "Processes may be missing: a part of the VM's heap made no sense."},
    {DUMP_IN_COLLECTION,
     "The VM is stopped within a collection, so Processes may be missing; let it go on for a moment."},
    {DUMP_PAST_PROCESS_LIMIT, "The VM has more Processes than a dump holds."},
    {DUMP_PAST_OBJECT_LIMIT, "The heap has more Processes, with the terminated ones, than a dump looks at."},
    {DUMP_PAST_FRAME_LIMIT, "The stacks have more frames in all than a dump holds."},
    {DUMP_PAST_NAME_LIMIT,
     "The names take more room than a dump has, so some Processes and methods go without theirs."},
    {DUMP_LACKS_RUNNING, "The stack of the running Process could not be caught."},
    {DUMP_SWITCHED, "The VM switches Processes faster than they can be read, so none may show as running, or several."},
    {DUMP_UNCONFIRMED_CYCLE,
     "Some Processes seem to wait for each other, but no second reading confirmed it, or a timeout may yet end it, "
     "so they count as no deadlock."},
    {DUMP_LACKS_HOLDERS, "The VM kept moving its objects, so the holders of some locks are not known."},
    {DUMP_CUT_HOLDERS, "A truncated stack may be inside any Semaphore, so a deadlock through one cannot be confirmed."},
};

static void describe_left_out(struct buffer *text, const struct dump *dump)
{
    uint64_t alive = dump->left_out.alive, maybe_alive = dump->left_out.maybe_alive;
    if (alive)
        buffer_printf(text, "%s of %s Processes %s left out", count_format(alive).text,
                      count_format(alive + dump->processes.count).text, alive == 1 ? "is" : "are");
    if (alive && maybe_alive)
        buffer_printf(text, ", and %s more that may have terminated", count_format(maybe_alive).text);
    else if (maybe_alive)
        buffer_printf(text, "%s %s left out that may have terminated", count_format(maybe_alive).text,
                      maybe_alive == 1 ? "Process is" : "Processes are");
    buffer_append_text(text, text->size ? "." : "");
    if (dump->notes & DUMP_LACKS_COUNT)
        buffer_append_text(text, text->size ? " The heap was not all walked, so there may be more."
                                            : "The heap was not all walked, so the number of Processes is not known.");
}

void dump_list_notes(const struct dump *dump, void (*add)(void *context, const char *note), void *context)
{
    AUTO_BUFFER struct buffer left_out = {0};
    describe_left_out(&left_out, dump);
    if (left_out.size)
        add(context, left_out.data);
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        if (dump->notes & causes[i].note)
            add(context, causes[i].text);
    }
    uint32_t truncated = dump_count_truncated(dump);
    if (truncated) {
        AUTO_FREE char *note =
            xasprintf("%s %s outer frames, and %s in " NAME_OF_TRUNCATED ".", count_format(truncated).text,
                      truncated == 1 ? "stack lacks its" : "stacks lack their", truncated == 1 ? "ends" : "end");
        add(context, note);
    }
    ARRAY_FOREACH (note, &dump->detail_notes)
        add(context, *note);
}
