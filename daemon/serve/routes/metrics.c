/* Prometheus's text format. A user's token shows that user's VMs; figures of the whole daemon are root's. */
#include "daemon/host/proc.h"

#include "daemon/host/clock.h"
#include "daemon/model/counters/figures.h"
#include "daemon/model/dump_ledger.h"
#include "daemon/push/label_set.h"
#include "daemon/push/push.h"
#include "daemon/record/recordings.h"
#include "daemon/record/selection.h"
#include "daemon/serve/health.h"
#include "daemon/serve/reply.h"
#include "daemon/serve/routes.h"

#include <inttypes.h>

enum {
    MAX_INFO_LABELS = 30,
};

struct page {
    struct buffer text;
    const char *family; /* the last one begun */
};

/* A name that ends in _total is a counter. */
static void begin(struct page *page, const char *name, const char *help)
{
    const char *last_word = strrchr(name, '_');
    page->family = name;
    buffer_printf(&page->text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
                  last_word && strcmp(last_word, "_total") == 0 ? "counter" : "gauge");
}

static void add(struct page *page, const struct label_set *labels, double value)
{
    buffer_append_text(&page->text, page->family);
    ARRAY_FOREACH (label, &labels->all) {
        buffer_printf(&page->text, "%c%s=\"", label == labels->all.items ? '{' : ',', label->name);
        /* The values are clean text (util/text.h), so there is no line break to escape. */
        for (const char *at = label->value; *at; at++) {
            if (*at == '"' || *at == '\\')
                buffer_append_text(&page->text, "\\");
            buffer_append(&page->text, at, 1);
        }
        buffer_append_text(&page->text, "\"");
    }
    buffer_printf(&page->text, "%s %.15g\n", labels->all.count ? "}" : "", value);
}

static void add_labelled(struct page *page, const char *name, const char *text, double value)
{
    AUTO_LABEL_SET struct label_set labels = {0};
    label_set_add(&labels, name, text);
    add(page, &labels, value);
}

static void add_single(struct page *page, const char *name, const char *help, double value)
{
    begin(page, name, help);
    add(page, &(struct label_set){0}, value);
}

static double seconds(uint64_t ns)
{
    return (double)ns / NS_PER_S;
}

#define AT(field) offsetof(struct vm_info, field)

/* Each of these metrics is a uint64_t field of struct vm_info. */
static const struct vm_metric {
    const char *name;
    size_t offset;
    double units; /* the field is divided by this */
    const char *help;
} vm_metrics[] = {
    {"stspy_vm_start_time_seconds", AT(started_ns), NS_PER_S, "When the VM started, in Unix time."},
    {"stspy_vm_samples_total", AT(counts.taken), 1, "Samples taken of the VM, at whatever rate."},
    {"stspy_vm_lost_samples_total", AT(counts.lost), 1, "Samples of the VM whose stack was lost."},
    {"stspy_vm_incomplete_samples_total", AT(counts.incomplete), 1, "Samples of the VM with an unreadable part."},
    {"stspy_vm_truncated_samples_total", AT(counts.truncated), 1, "Samples of the VM whose stack was too deep."},
};

static const struct {
    const char *name, *help;
} counter_metrics[COUNTER_COUNT] = {
    [COUNTER_RESIDENT] = {"stspy_vm_resident_bytes", "The VM's resident memory."},
    [COUNTER_HEAP_SIZE] = {"stspy_vm_heap_size_bytes", "The size of old space."},
    [COUNTER_HEAP_USED] = {"stspy_vm_heap_used_bytes", "The part of old space that is not free, garbage included."},
    [COUNTER_ALLOCATED] = {"stspy_vm_allocated_bytes_total", "Bytes of objects that the VM has allocated."},
    [COUNTER_SCAVENGES] = {"stspy_vm_scavenges_total", "Scavenges."},
    [COUNTER_SCAVENGE_US] = {"stspy_vm_scavenge_seconds_total", "Time in scavenges."},
    [COUNTER_FULL_GCS] = {"stspy_vm_full_collections_total", "Full collections."},
    [COUNTER_FULL_GC_US] = {"stspy_vm_full_collection_seconds_total", "Time in full collections."},
    [COUNTER_CODE_COMPACTIONS] = {"stspy_vm_code_compactions_total", "Compactions of the machine code."},
    [COUNTER_CODE_COMPACTION_US] = {"stspy_vm_code_compaction_seconds_total", "Time in code compactions."},
    [COUNTER_PROCESS_SWITCHES] = {"stspy_vm_process_switches_total", "Switches between Smalltalk Processes."},
};

static void name_vm(struct label_set *labels, const struct request *request, const struct vm_info *vm)
{
    AUTO_FREE char *pid = xasprintf("%" PRIu32, caller_shown_pid(&request->caller, vm));
    label_set_add(labels, "vm", vm->id);
    label_set_add(labels, "pid", pid);
    label_set_add(labels, "image", vm->image);
}

static void add_counters(struct page *page, const struct request *request, const struct vm_info *vms, size_t count)
{
    for (int i = 0; i < COUNTER_COUNT; i++) {
        begin(page, counter_metrics[i].name, counter_metrics[i].help);
        for (const struct vm_info *vm = vms; vm < vms + count; vm++) {
            AUTO_LABEL_SET struct label_set labels = {0};
            name_vm(&labels, request, vm);
            if (reading_has(&vm->counters, i))
                add(page, &labels, counter_in_unit(i, (double)vm->counters.values[i]));
        }
    }
}

static const struct {
    const char *name, *help;
} deadlock_metrics[] = {
    {"stspy_vm_deadlocks", "Cycles of Processes that wait for each other, in the VM's latest dump that could tell."},
    {"stspy_vm_deadlocked_processes", "The Processes in those cycles, and those stuck behind them."},
    {"stspy_vm_deadlock_check_time_seconds", "When that dump was taken, in Unix time."},
};

static void add_deadlocks(struct page *page, const struct request *request, const struct vm_info *vms, size_t count)
{
    AUTO_FREE struct deadlock_check *checks = xcalloc(count + 1, sizeof *checks);
    for (size_t i = 0; i < count; i++)
        checks[i] = dump_ledger_last_check(request->service->dump_ledger, &vms[i], steady_ns());
    for (size_t metric = 0; metric < COUNT_OF(deadlock_metrics); metric++) {
        begin(page, deadlock_metrics[metric].name, deadlock_metrics[metric].help);
        for (size_t i = 0; i < count; i++) {
            if (!checks[i].time_ns)
                continue;
            AUTO_LABEL_SET struct label_set labels = {0};
            name_vm(&labels, request, &vms[i]);
            double values[] = {checks[i].deadlocks, checks[i].stuck, seconds(clock_to_unix(checks[i].time_ns))};
            add(page, &labels, values[metric]);
        }
    }
}

static void add_vms(struct page *page, const struct request *request)
{
    size_t count;
    struct target all = {.kind = TARGET_MATCHING, .caller = request->caller};
    engine_read_counters(request->service->engine, request->caller.uid);
    AUTO_FREE struct vm_info *vms = selection_list(&all, &request->service->source, &count);
    for (size_t i = 0; i < count; i++)
        vms[i].started_ns = clock_to_unix(vms[i].started_ns);
    add_single(page, "stspy_vms", "VMs that run.", (double)count);
    begin(page, "stspy_vm_info", "What is known of the VM, as labels.");
    for (const struct vm_info *vm = vms; vm < vms + count; vm++) {
        AUTO_LABEL_SET struct label_set labels = {0};
        name_vm(&labels, request, vm);
        label_set_add(&labels, "user", vm->user);
        label_set_add(&labels, "container", vm->container);
        label_set_add(&labels, "vm_version", vm->vm_version);
        label_set_add(&labels, "status", vm_status_name(vm->status));
        label_set_add_chosen(&labels, request->service->labels, vm->labels, NULL, MAX_INFO_LABELS);
        add(page, &labels, 1);
    }
    for (const struct vm_metric *metric = vm_metrics; metric < vm_metrics + COUNT_OF(vm_metrics); metric++) {
        begin(page, metric->name, metric->help);
        for (const struct vm_info *vm = vms; vm < vms + count; vm++) {
            AUTO_LABEL_SET struct label_set labels = {0};
            name_vm(&labels, request, vm);
            add(page, &labels, (double)*(const uint64_t *)((const char *)vm + metric->offset) / metric->units);
        }
    }
    add_counters(page, request, vms, count);
    add_deadlocks(page, request, vms, count);
}

static void add_engine(struct page *page, const struct request *request)
{
    struct engine_status status;
    engine_status(request->service->engine, request->caller.uid, &status);
    add_single(page, "stspy_samples_total", "Samples taken, also of VMs that have ended.", (double)status.counts.taken);
    add_single(page, "stspy_truncated_samples_total", "Samples whose stack was too deep.",
               (double)status.counts.truncated);
    add_single(page, "stspy_lost_samples_total", "Samples whose stack was lost.", (double)status.counts.lost);
    add_single(page, "stspy_incomplete_samples_total", "Samples with an unreadable part.",
               (double)status.counts.incomplete);
    begin(page, "stspy_lost_reasons_total", "Lost samples, by reason.");
    for (size_t i = 0; i < ENGINE_MAX_REASONS && status.lost_reasons[i].name; i++)
        add_labelled(page, "reason", status.lost_reasons[i].name, (double)status.lost_reasons[i].count);
    begin(page, "stspy_incomplete_reasons_total", "Incomplete samples, by reason.");
    for (size_t i = 0; i < ENGINE_MAX_REASONS && status.incomplete_reasons[i].name; i++)
        add_labelled(page, "reason", status.incomplete_reasons[i].name, (double)status.incomplete_reasons[i].count);
    add_single(page, "stspy_recordings", "Recordings that are held.",
               recordings_count(request->service->recordings, &request->caller));
}

static void add_health(struct page *page, const struct request *request)
{
    struct health health;
    health_check(request->service, &health);
    add_single(page, "stspy_healthy", "1 while the daemon can do its job, as in /healthz.", !health.is_failing);
    begin(page, "stspy_failing", "1 for each part of the daemon that cannot.");
    for (enum health_part part = 0; part < HEALTH_PART_COUNT; part++)
        add_labelled(page, "part", health_part_name(part), health.problems[part].message[0] != '\0');
    size_t count;
    free(engine_list_unexamined(request->service->engine, request->caller.uid, false, &count));
    add_single(page, "stspy_unexamined_processes", "Processes that may be VMs, and could not be examined yet.",
               (double)count);
}

static void add_history(struct page *page, const struct request *request)
{
    struct history_status status;
    history_status(request->service->history, caller_scope(&request->caller), &status);
    begin(page, "stspy_history_state", "1 for the state that history is in.");
    for (enum history_state state = HISTORY_OK; state <= HISTORY_DAMAGED; state++)
        add_labelled(page, "state", history_state_name(state), state == status.state);
    add_single(page, "stspy_history_bytes", "The disk that history takes.",
               (double)(request->caller.uid == 0 ? status.file_bytes : status.used_bytes));
    add_single(page, "stspy_history_max_bytes", "The limit of --max-store.", (double)status.max_bytes);
    add_single(page, "stspy_history_dropped_samples_total", "Samples that could not be stored.",
               (double)status.dropped_samples);
    if (status.oldest_ns)
        add_single(page, "stspy_history_oldest_time_seconds", "How far back history reaches, in Unix time.",
                   seconds(clock_to_unix(status.oldest_ns)));
}

static void add_push(struct page *page, struct push *push)
{
    struct push_status status;
    push_status(push, &status);
    add_single(page, "stspy_push_failing", "1 if the last push failed, or profiles are being dropped.",
               status.is_failing);
    add_single(page, "stspy_push_sent_until_time_seconds", "History before this Unix time has been pushed.",
               seconds(clock_to_unix(status.sent_until_ns)));
    begin(page, "stspy_push_requests_total", "Pushes, by result. One that failed is tried again.");
    add_labelled(page, "result", "accepted", (double)status.accepted_requests);
    add_labelled(page, "result", "failed", (double)status.failed_requests);
    add_labelled(page, "result", "rejected", (double)status.rejected_requests);
    begin(page, "stspy_push_samples_total", "Samples pushed, by result.");
    add_labelled(page, "result", "accepted", (double)status.sent_samples);
    add_labelled(page, "result", "rejected", (double)status.rejected_samples);
    add_single(page, "stspy_push_expired_seconds_total", "History that grew too old before it could be pushed.",
               seconds(status.expired_ns));
}

static void add_process(struct page *page)
{
    add_single(page, "process_cpu_seconds_total", "The daemon's own CPU time.",
               seconds(clock_ns(CLOCK_PROCESS_CPUTIME_ID)));
    add_single(page, "process_resident_memory_bytes", "The daemon's own resident memory.",
               (double)proc_own_resident_bytes());
}

int route_get_metrics(struct request *request)
{
    const struct service *service = request->service;
    struct page page = {0};
    begin(&page, "stspy_build_info", "The daemon's version, as a label.");
    add_labelled(&page, "version", ST_SPY_VERSION, 1);
    add_single(&page, "process_start_time_seconds", "When the daemon started, in Unix time.",
               seconds(clock_to_unix(service->started_ns)));
    add_vms(&page, request);
    add_engine(&page, request);
    add_health(&page, request);
    if (service->history)
        add_history(&page, request);
    if (service->push && request->caller.uid == 0)
        add_push(&page, service->push);
    if (request->caller.uid == 0)
        add_process(&page);
    return reply_text(request, 200, "text/plain; version=0.0.4; charset=utf-8", buffer_take(&page.text));
}
