#include "daemon/inspect/dump_taker.h"

#include "daemon/host/clock.h"
#include "daemon/model/dump_lists.h"
#include "daemon/record/process_label.h"
#include "daemon/serve/heap_access.h"
#include "daemon/serve/range.h"
#include "daemon/serve/reply.h"
#include "daemon/serve/routes.h"
#include "profile/detail.h"
#include "util/clock.h"
#include "util/quote.h"
#include "util/timestamp.h"

#include <errno.h>

/* The reply is streamed, because it spells out every frame's name and so is much larger than the dump. */
struct dump_reply {
    struct vm_info vm;
    uint32_t shown_pid;
    struct dump dump;
    enum frame_detail details; /* that were asked for */
    bool wants_groups, is_from_history;
    uint64_t previous_ns, next_ns;
    bool is_kept;
    struct error refusal; /* a note on why history did not keep it */
};

static void write_time(FILE *out, const char *name, uint64_t time_ns)
{
    uint64_t ns = clock_to_unix(time_ns);
    if (ns)
        fprintf(out, ",\"%s\":%llu.%03llu", name, ns / NS_PER_S, ns % NS_PER_S / NS_PER_MS);
    else
        fprintf(out, ",\"%s\":null", name);
}

static void write_frames(FILE *out, const struct dump *dump, uint32_t first, uint32_t count)
{
    const uint32_t *frames = dump->detailed_frames.count ? dump->detailed_frames.items : dump->frames.items;
    fputc('[', out);
    for (uint32_t i = 0; i < count; i++) {
        fputs(i ? "," : "", out);
        quote_write_json(out, dump->names.texts.items[frames[first + i]]);
    }
    fputc(']', out);
}

static const char *json_flag(bool flag)
{
    return flag ? "true" : "false";
}

static void write_wait(FILE *out, const struct dumped_process *process)
{
    const char *class = cog_wait_kind_name(process->wait.kind);
    fputs(",\"waits_for\":{\"class\":", out);
    if (class)
        quote_write_json(out, class);
    else
        fputs("null", out);
    if (process->holder)
        fprintf(out, ",\"held_by\":%u", process->holder - 1);
    else
        fputs(",\"held_by\":null", out);
    fprintf(out, ",\"is_lock\":%s,\"has_timeout\":%s}", json_flag(process->wait.is_lock),
            json_flag(process->wait.has_timeout));
}

/* Frees the lists. */
static void write_lists(FILE *out, const char *name, struct process_lists *lists)
{
    fprintf(out, ",\"%s\":[", name);
    ARRAY_FOREACH (list, &lists->all) {
        fputs(list == lists->all.items ? "[" : ",[", out);
        ARRAY_FOREACH (index, list)
            fprintf(out, "%s%u", index == list->items ? "" : ",", *index);
        fputc(']', out);
    }
    fputc(']', out);
    process_lists_free(lists);
}

static void write_deadlocks(FILE *out, const struct dump *dump)
{
    if (dump->has_locks) {
        struct process_lists deadlocks = dump_list_deadlocks(dump), behind = dump_list_behind(dump, &deadlocks);
        write_lists(out, "deadlocks", &deadlocks);
        write_lists(out, "behind_deadlocks", &behind);
    } else {
        fputs(",\"deadlocks\":null,\"behind_deadlocks\":null", out);
    }
    fprintf(out, ",\"may_lack_deadlocks\":%s", json_flag(dump_may_lack_deadlocks(dump)));
}

static void write_process(FILE *out, const struct dump *dump, const struct dumped_process *process,
                          struct dump_labels *labels)
{
    fputs("{\"name\":", out);
    quote_write_json(out, dump->names.texts.items[process->name]);
    AUTO_FREE char *label = dump_labels_next(labels, process);
    fputs(",\"label\":", out);
    quote_write_json(out, label);
    fprintf(out, ",\"id\":%u,\"id_is_inferred\":%s,\"hash\":%u,\"priority\":%u,\"state\":\"%s\"", process->id,
            json_flag(process->is_id_inferred), process->hash, process->priority,
            cog_process_state_name(process->state));
    if (dump->has_locks && process->state == COG_WAITING)
        write_wait(out, process);
    fputs(",\"frames\":", out);
    write_frames(out, dump, process->first_frame + process->native_count, process->smalltalk_count);
    fputs(",\"native_frames\":", out);
    write_frames(out, dump, process->first_frame, process->native_count);
    fputc('}', out);
}

struct note_list {
    FILE *out;
    const char *separator;
};

static void write_note(void *context, const char *note)
{
    struct note_list *list = context;
    fputs(list->separator, list->out);
    quote_write_json(list->out, note);
    list->separator = ",";
}

static int write_reply(FILE *out, void *context)
{
    const struct dump_reply *reply = context;
    const struct dump *dump = &reply->dump;
    fprintf(out, "{\"pid\":%u,\"vm\":", reply->shown_pid);
    quote_write_json(out, reply->vm.id);
    fputs(",\"image\":", out);
    quote_write_json(out, reply->vm.image);
    write_time(out, "time", dump->time_ns);
    if (reply->is_from_history) {
        fputs(",\"from_history\":true", out);
        write_time(out, "previous", reply->previous_ns);
        write_time(out, "next", reply->next_ns);
    } else {
        fprintf(out, ",\"kept\":%s", json_flag(reply->is_kept));
    }
    fprintf(out, ",\"left_out\":{\"processes\":%u,\"maybe_terminated\":%u,\"may_be_more\":%s},\"truncated\":%u",
            dump->left_out.alive, dump->left_out.maybe_alive, json_flag(dump_may_lack_more(dump)),
            dump_count_truncated(dump));
    fputs(",\"notes\":[", out);
    struct note_list notes = {out, ""};
    dump_list_notes(dump, write_note, &notes);
    if (reply->is_from_history && reply->details)
        write_note(&notes, "History keeps dumps without receivers, blocks and lines, so these frames have none.");
    if (!dump->has_locks)
        write_note(&notes, "The release that took this dump did not look for locks and deadlocks.");
    if (*reply->refusal.message)
        write_note(&notes, reply->refusal.message);
    fputc(']', out);
    write_deadlocks(out, dump);
    if (reply->wants_groups) {
        struct process_lists groups = dump_list_groups(dump);
        write_lists(out, "groups", &groups);
    }
    fputs(",\"processes\":[", out);
    struct dump_labels *labels = dump_labels_new(dump);
    for (size_t i = 0; i < dump->processes.count && !ferror(out); i++) {
        fputs(i ? "," : "", out);
        write_process(out, dump, &dump->processes.items[i], labels);
    }
    dump_labels_free(labels);
    fputs("]}\n", out);
    return 0;
}

static void free_reply(void *reply)
{
    dump_free(&((struct dump_reply *)reply)->dump);
    free(reply);
}

static void keep(struct dump_reply *reply, const struct request *request, const struct inspection *inspection)
{
    /* Root's reads go on when a VM changes hands, and its former owner must not get what they found. */
    struct vm_info vm = reply->vm;
    if (request->caller.uid != vm.uid && !task_has_stamp(inspection->vm.handle->task, &inspection->vm.stamp))
        vm.uid = 0;
    /* History keeps whole milliseconds, and the reply must give the same time. */
    reply->dump.time_ns -= reply->dump.time_ns % NS_PER_MS;
    struct error error;
    int result = history_add_asked_dump(request->service->history, request->caller.uid, &vm, &reply->dump, &error);
    reply->is_kept = result == 0;
    if (!reply->is_kept)
        error_set(&reply->refusal, 0, "History %s keep this dump: %s.", result == -EINPROGRESS ? "may not" : "did not",
                  error.message);
}

static int dump_now(struct dump_reply *reply, struct request *request)
{
    AUTO_INSPECTION struct inspection inspection = {0};
    int result = heap_access_open(&inspection, request);
    if (result < 0)
        return result;

    reply->vm = inspection.vm.info;
    struct cog_process_finder *finder = cog_process_finder_new();
    result =
        dump_take(&reply->dump, &inspection, finder, request->service->dump_ledger, reply->details, &request->error);
    cog_process_finder_free(finder);
    if (result == 0 && request->service->history)
        keep(reply, request, &inspection);
    return result;
}

static int dump_past(struct dump_reply *reply, struct request *request, const struct target *target, const char *at)
{
    struct history_query query;
    uint64_t at_ns, now_ns = unix_ns();
    if (timestamp_parse(at, now_ns, &at_ns, &request->error) < 0 ||
        range_parse(&query, &request->parameters, target, now_ns, &request->error) < 0)
        return -EINVAL;
    int result = range_begin_reading(request);
    if (result < 0)
        return result;

    /* A millisecond is added, so that a dump's own time finds that dump however a client has rounded it. */
    struct history_dump found;
    result =
        history_dump(request->service->history, &query, clock_from_unix(at_ns + NS_PER_MS), &found, &request->error);
    if (result == -ENOENT) {
        AUTO_FREE char *what = target_describe(target);
        return error_set(&request->error, -ENOENT,
                         "history has no dump of a %s; it keeps those that are asked for, and takes one every "
                         "--dump-interval, a minute by default",
                         what);
    }
    if (result == 0)
        *reply = (struct dump_reply){.vm = found.vm,
                                     .details = reply->details,
                                     .wants_groups = reply->wants_groups,
                                     .dump = found.dump,
                                     .is_from_history = true,
                                     .previous_ns = found.previous_ns,
                                     .next_ns = found.next_ns};
    return result;
}

int route_get_dump(struct request *request)
{
    AUTO_TARGET struct target target = {0};
    struct dump_reply *reply = xcalloc(1, sizeof *reply);
    int result = target_parse_name(&target, request->argument, &request->caller, &request->error)
                     ?: details_parse(&reply->details, parameter_text(&request->parameters, "detail"), &request->error)
?: parameter_flag(&request->parameters, "group", &reply->wants_groups, &request->error);
    const char *at = parameter_text(&request->parameters, "at");
    if (result < 0 || (result = at ? dump_past(reply, request, &target, at) : dump_now(reply, request)) < 0) {
        free_reply(reply);
        return result;
    }
    reply->shown_pid = caller_shown_pid(&request->caller, &reply->vm);
    return reply_stream(request, &(struct reply_stream){"application/json", write_reply, free_reply, reply});
}
