#include "profile/summary.h"

#include "profile/detail.h"
#include "util/clock.h"
#include "util/duration.h"
#include "util/map.h"
#include "util/quote.h"
#include "util/text.h"
#include "util/timestamp.h"

#include <inttypes.h>
#include <stdarg.h>

struct profile_summary profile_summarize(const struct profile *profile)
{
    struct profile_summary summary = {0};
    ARRAY_FOREACH (sample, &profile->samples) {
        summary.total += sample->weight;
        summary.lost += sample->flags & SAMPLE_LOST ? sample->weight : 0;
        summary.incomplete += sample->flags & SAMPLE_INCOMPLETE ? sample->weight : 0;
        summary.truncated += sample->flags & SAMPLE_TRUNCATED ? sample->weight : 0;
    }
    return summary;
}

const struct profile_track **profile_vms(const struct profile *profile, size_t *count)
{
    const struct profile_track **vms = xcalloc(profile->tracks.count + 1, sizeof(void *));
    struct map seen = {0};
    *count = 0;
    ARRAY_FOREACH (track, &profile->tracks) {
        /* Texts are interned, so an id's address stands for it. */
        uint64_t key = track->vm_id ? (uintptr_t)track->vm_id : track->pid;
        if (!key)
            continue;
        if (!map_get(&seen, key))
            map_put(&seen, key, ++*count);
        /* The latest image, since it is a guess until the VM has loaded it. */
        vms[map_get(&seen, key) - 1] = track;
    }
    map_free(&seen);
    return vms;
}

char *profile_title(const struct profile *profile, const struct format_options *options)
{
    if (options->title)
        return text_clean(options->title);
    size_t count;
    AUTO_FREE const struct profile_track **vms = profile_vms(profile, &count);
    if (count == 0)
        return xstrdup("st-spy profile");
    bool share_image = vms[0]->image && *vms[0]->image;
    for (size_t i = 1; i < count; i++)
        share_image &= vms[i]->image == vms[0]->image;
    if (count == 1)
        return xasprintf("%s (pid %u)", share_image ? basename(vms[0]->image) : "VM", vms[0]->pid);
    return share_image ? xasprintf("%s (%zu VMs)", basename(vms[0]->image), count) : xasprintf("%zu VMs", count);
}

/* A bare number would be taken for samples. */
static struct count_text weight_format(const struct profile *profile, uint64_t weight)
{
    struct count_text out = weight_count_format(profile, weight);
    if (profile->mode == PROFILE_WALL && weight)
        snprintf(out.text, sizeof out.text, "%.27s", duration_format(profile_weight_ns(profile, weight)).text);
    return out;
}

char *profile_describe(const struct profile *profile)
{
    struct profile_summary summary = profile_summarize(profile);
    struct duration_text time = duration_format(profile_weight_ns(profile, summary.total));
    struct buffer facts = {0};
    if (profile->mode == PROFILE_WALL)
        buffer_printf(&facts, "%s of %s", time.text, profile->is_cpu_time ? "CPU" : "wall time");
    else
        buffer_printf(&facts, "%s %s", weight_count_format(profile, summary.total).text,
                      profile_unit_name(profile->mode));
    if (profile->mode == PROFILE_CPU && profile->rate_hz)
        buffer_printf(&facts, " at %u Hz · %s of CPU", profile->rate_hz, time.text);
    if (profile->end_ns > profile->start_ns)
        buffer_printf(&facts, " in %s", duration_format(profile->end_ns - profile->start_ns).text);
    if (profile->unobserved_ns)
        buffer_printf(&facts, " (%s not observed)", duration_format(profile->unobserved_ns).text);
    buffer_printf(&facts, " · %s lost, %s incomplete", weight_format(profile, summary.lost).text,
                  weight_format(profile, summary.incomplete).text);
    if (summary.truncated)
        buffer_printf(&facts, ", %s truncated", weight_format(profile, summary.truncated).text);
    if (profile->start_ns)
        buffer_printf(&facts, " · %s", timestamp_format_with_zone(profile->start_ns).text);
    if (profile->host && *profile->host)
        buffer_printf(&facts, " · %s", profile->host);
    ARRAY_FOREACH (label, &profile->labels) {
        if (strcmp(label->key, PROFILE_NOTE_KEY) != 0)
            buffer_printf(&facts, " · %s=%s", label->key, label->value);
    }
    return buffer_take(&facts);
}

char *profile_describe_vm(const struct profile_track *vm)
{
    const char *id = vm->vm_id ? vm->vm_id : "", *image = vm->image ? vm->image : "";
    return xasprintf("%s%spid %u%s%s", id, *id ? ", " : "", vm->pid, *image ? ", " : "", image);
}

void profile_add_note(struct profile *profile, const char *format, ...)
{
    char note[4 * PATTERN_MAX_SIZE + 256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    profile_add_label(profile, PROFILE_NOTE_KEY, note);
}

static void write_labels(const struct profile *profile, FILE *out)
{
    const char *separator = "";
    fputs(",\"labels\":[", out);
    ARRAY_FOREACH (label, &profile->labels) {
        AUTO_FREE char *key = quote_json(label->key), *value = quote_json(label->value);
        fprintf(out, "%s{\"key\":%s,\"value\":%s}", separator, key, value);
        separator = ",";
    }
    fputs("]", out);
}

static void write_vms(const struct profile *profile, FILE *out)
{
    size_t count;
    AUTO_FREE const struct profile_track **vms = profile_vms(profile, &count);
    fputs(",\"vms\":[", out);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *id = quote_json(vms[i]->vm_id), *image = quote_json(vms[i]->image);
        fprintf(out, "%s{\"id\":%s,\"pid\":%u,\"image\":%s}", i ? "," : "", id, vms[i]->pid, image);
    }
    fputs("]", out);
}

void profile_write_metadata(const struct profile *profile, FILE *out)
{
    struct profile_summary summary = profile_summarize(profile);
    fprintf(out, "{\"mode\":\"%s\",\"unit\":\"%s\",\"rate\":%u,\"from\":%.3f,\"to\":%.3f,\"host\":",
            profile_measure_name(profile), profile_unit_name(profile->mode), profile->rate_hz,
            (double)profile->start_ns / NS_PER_S, (double)profile->end_ns / NS_PER_S);
    quote_write_json(out, profile->host);
    fprintf(out, ",\"total\":%s,\"lost\":%s,\"incomplete\":%s,\"truncated\":%s",
            weight_number_format(profile, summary.total).text, weight_number_format(profile, summary.lost).text,
            weight_number_format(profile, summary.incomplete).text,
            weight_number_format(profile, summary.truncated).text);
    if (profile->details)
        fprintf(out, ",\"detail\":\"%s\",\"has_only_innermost_lines\":%s", details_format(profile->details).text,
                profile->has_only_innermost_lines ? "true" : "false");
    write_labels(profile, out);
    write_vms(profile, out);
    fputs("}", out);
}

void profile_list_facts(const struct profile *profile, void (*add)(void *context, const char *name, const char *value),
                        void *context)
{
    add(context, "mode", profile_measure_name(profile));
    if (profile->rate_hz) {
        AUTO_FREE char *rate = xasprintf("%u Hz", profile->rate_hz);
        add(context, "rate", rate);
    }
    if (profile->details)
        add(context, "detail", details_format(profile->details).text);
    if (profile->host && *profile->host)
        add(context, "host", profile->host);

    struct profile_summary summary = profile_summarize(profile);
    static const char *const names[] = {"total", "lost", "incomplete", "truncated"};
    const uint64_t weights[] = {summary.total, summary.lost, summary.incomplete, summary.truncated};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *weight =
            xasprintf("%s %s", weight_number_format(profile, weights[i]).text, profile_unit_name(profile->mode));
        add(context, names[i], weight);
    }

    size_t count;
    AUTO_FREE const struct profile_track **vms = profile_vms(profile, &count);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *vm = profile_describe_vm(vms[i]);
        add(context, "vm", vm);
    }
    ARRAY_FOREACH (label, &profile->labels) {
        AUTO_FREE char *text = xasprintf("%s=%s", label->key, label->value);
        add(context, "label", text);
    }
}

static int compare_by_track(const void *left, const void *right)
{
    const struct profile_sample *a = left, *b = right;
    if (a->track != b->track)
        return a->track < b->track ? -1 : 1;
    return a->cpu != b->cpu ? a->cpu - b->cpu : (a->stack > b->stack) - (a->stack < b->stack);
}

struct profile_sample *profile_sum_samples(const struct profile *profile, bool by_cpu, size_t *count)
{
    ARRAY(struct profile_sample) sums = {0};
    ARRAY_RESERVE(&sums, 1);
    struct map places = {0};
    ARRAY_FOREACH (sample, &profile->samples) {
        if (sample->weight == 0)
            continue;
        struct profile_sample sum = {
            .stack = sample->stack, .track = sample->track, .cpu = by_cpu ? sample->cpu : PROFILE_NO_CPU};
        uint64_t key = hash_word((uint64_t)sum.track << 32 | sum.stack, sum.cpu), found;
        while ((found = map_get(&places, key)) && compare_by_track(&sums.items[found - 1], &sum) != 0)
            key++;
        if (!found) {
            ARRAY_PUSH(&sums, sum);
            map_put(&places, key, found = sums.count);
        }
        sums.items[found - 1].weight += sample->weight;
    }
    map_free(&places);
    qsort(sums.items, sums.count, sizeof *sums.items, compare_by_track);
    *count = sums.count;
    return sums.items;
}

const char *profile_mode_name(enum profile_mode mode)
{
    static const char *const names[PROFILE_MODE_COUNT] = {"cpu", "wall", "alloc", "retained"};
    return names[mode];
}

enum profile_mode profile_mode_named(const char *name)
{
    enum profile_mode mode = PROFILE_CPU;
    while (mode < PROFILE_MODE_COUNT && strcmp(name, profile_mode_name(mode)) != 0)
        mode++;
    return mode;
}

const char *profile_pprof_type(const struct profile *profile)
{
    return profile->mode == PROFILE_ALLOC      ? "alloc_space"
           : profile->mode == PROFILE_RETAINED ? "inuse_space"
                                               : profile_measure_name(profile);
}

const char *profile_unit_name(enum profile_mode mode)
{
    static const char *const names[PROFILE_MODE_COUNT] = {"samples", "microseconds", "bytes", "bytes"};
    return names[mode];
}

const char *frame_kind_name(enum frame_kind kind)
{
    static const char *const names[FRAME_KIND_COUNT] = {"smalltalk", "vm",      "gc",   "library",
                                                        "kernel",    "missing", "group"};
    return names[kind];
}

const char *frame_kind_title(enum frame_kind kind)
{
    static const char *const titles[FRAME_KIND_COUNT] = {
        "Smalltalk", "VM", "Garbage collector", "Plugin or library", "Kernel", "Missing", "Group"};
    return titles[kind];
}

const char *profile_measure_name(const struct profile *profile)
{
    return profile_mode_name(profile->is_cpu_time ? PROFILE_CPU : profile->mode);
}

uint64_t profile_weight_of_one(const struct profile *profile)
{
    uint64_t one = 1;
    for (unsigned i = 0; i < profile->decimals; i++)
        one *= 10;
    return one;
}

bool profile_is_timed(const struct profile *profile)
{
    return profile->mode == PROFILE_WALL || (profile->mode == PROFILE_CPU && profile->rate_hz > 0);
}

uint64_t profile_weight_ns(const struct profile *profile, uint64_t weight)
{
    uint64_t rate = profile->rate_hz * profile_weight_of_one(profile);
    if (profile->mode == PROFILE_WALL)
        return weight * NS_PER_US;
    return profile_is_timed(profile) ? (uint64_t)(((__uint128_t)weight * NS_PER_S + rate / 2) / rate) : 0;
}

const char *shown_path(const char *path, const struct format_options *options)
{
    return path && !options->full_filenames ? basename(path) : path;
}

uint32_t shown_line(const struct profile_frame *frame, const struct format_options *options)
{
    return options->no_line_numbers && !frame->plain_name ? 0 : frame->line;
}

struct profile_source shown_source(const struct profile *profile, uint64_t method, const struct format_options *options)
{
    const struct profile_source *source = profile_find_source(profile, method);
    if (source && source->text && options->without_source)
        return (struct profile_source){method, .reason = "the file was written without source"};
    return source ? *source : (struct profile_source){0};
}

struct count_text count_format(uint64_t count)
{
    char digits[21];
    struct count_text out = {0};
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    for (int from = 0, to = 0; from < length; from++) {
        if (from > 0 && (length - from) % 3 == 0)
            out.text[to++] = ',';
        out.text[to++] = digits[from];
    }
    return out;
}

/* Leaves out the zeros at the end. */
static void append_fraction(struct count_text *out, uint64_t fraction, int digits)
{
    for (; fraction && fraction % 10 == 0; fraction /= 10)
        digits--;
    size_t length = strlen(out->text);
    if (fraction)
        snprintf(out->text + length, sizeof out->text - length, ".%0*" PRIu64, digits, fraction);
}

struct count_text weight_count_format(const struct profile *profile, uint64_t weight)
{
    const uint64_t enough_digits = 1000000;
    uint64_t one = profile_weight_of_one(profile), step = 1;
    while (step < one && weight / step >= enough_digits)
        step *= 10;
    weight = (weight + step / 2) / step * step;
    struct count_text out = count_format(weight / one);
    append_fraction(&out, weight % one, profile->decimals);
    return out;
}

struct count_text weight_number_format(const struct profile *profile, uint64_t weight)
{
    uint64_t one = profile_weight_of_one(profile);
    struct count_text out;
    snprintf(out.text, sizeof out.text, "%" PRIu64, weight / one);
    append_fraction(&out, weight % one, profile->decimals);
    return out;
}
