#include "profile/show_details.h"

#include "profile/detail.h"
#include "profile/summary.h"
#include "util/frame_names.h"
#include "util/map.h"

#define NO_FRAME UINT32_MAX

struct shower {
    const struct profile *source;
    struct profile *result;
    struct map first_with_text; /* by a text's hash: its source */
    struct map versions;        /* by method: the first that has the same text */
    struct map version_counts;  /* by a method's name */
    struct map files;           /* by a method's name and version */
};

static const struct profile_source *first_with_text(struct shower *shower, const struct profile_source *source)
{
    uint64_t key = hash_text(0, source->text);
    for (const struct profile_source *known; (known = map_get_pointer(&shower->first_with_text, key)); key++) {
        if (strcmp(known->text, source->text) == 0)
            return known;
    }
    map_put_pointer(&shower->first_with_text, key, (void *)source);
    return source;
}

/* The same method in another VM, or compiled again, has another id. */
static uint64_t copy_version(struct shower *shower, uint64_t method)
{
    const struct profile_source *source = profile_find_source(shower->source, method);
    if (!source)
        return method;
    if (!map_get(&shower->versions, method)) {
        source = source->text ? first_with_text(shower, source) : source;
        profile_add_source(shower->result, source);
        map_put(&shower->versions, method, source->method);
    }
    return map_get(&shower->versions, method);
}

/* Viewers take it for a path or a URL, so it has no slash. */
static const char *file_of(struct shower *shower, const char *name, uint64_t method)
{
    const char *home = profile_text(shower->result, method_of_frame_name(name));
    uint64_t key = hash_word((uintptr_t)home, method);
    if (map_get(&shower->files, key))
        return map_get_pointer(&shower->files, key);
    AUTO_BUFFER struct buffer file = {0};
    for (const char *at = home; *at; at++)
        buffer_printf(&file, strchr("/\\%", *at) ? "%%%02X" : "%c", *at);
    unsigned number = map_get(&shower->version_counts, (uintptr_t)home) + 1;
    map_put(&shower->version_counts, (uintptr_t)home, number);
    if (number > 1)
        buffer_printf(&file, " (%u)", number);
    buffer_append_text(&file, ".st");
    const char *kept = profile_text(shower->result, file.data);
    map_put_pointer(&shower->files, key, (void *)kept);
    return kept;
}

static uint32_t show_frame(struct shower *shower, const struct profile_frame *frame)
{
    /* A method with a file of its own is from another tool's profile, and so is its line. */
    if (frame->kind != FRAME_SMALLTALK || (frame->file && !frame->plain_name))
        return profile_frame_id(shower->result, frame);
    enum frame_detail details = shower->result->details;
    struct profile_frame shown = {.name = frame_plain_name(frame), .kind = FRAME_SMALLTALK};
    if (details & DETAIL_RECEIVER)
        shown.receiver_class = frame->receiver_class;
    if (details & DETAIL_LINE) {
        shown.method = copy_version(shower, frame->method);
        shown.line = frame->line;
        shown.bytecode_pc = frame->line ? 0 : frame->bytecode_pc;
        shown.file = frame->line ? file_of(shower, shown.name, shown.method) : NULL;
    }
    /* Each full block counts its pcs anew. */
    if (details & DETAIL_BLOCK || (shown.bytecode_pc && shown.bytecode_pc != PROFILE_UNKNOWN))
        shown.block = frame->block;

    AUTO_BUFFER struct buffer name = {0};
    detail_append_name(&name, &shown, details);
    if (shown.method || shown.line || strcmp(name.data, shown.name) != 0)
        shown.plain_name = shown.name;
    shown.name = name.data;
    return profile_frame_id(shower->result, &shown);
}

/* By stack of the source, as an array to free(). */
static uint32_t *show_stacks(struct shower *shower)
{
    const struct profile *source = shower->source;
    bool hides_class = source->details & ~shower->result->details & DETAIL_CLASS;
    AUTO_FREE uint32_t *frames = xcalloc(source->frames.count + 1, sizeof *frames);
    for (size_t i = 0; i < source->frames.count; i++) {
        const struct profile_frame *frame = &source->frames.items[i];
        frames[i] = hides_class && frame_is_new_object(frame) ? NO_FRAME : show_frame(shower, frame);
    }
    uint32_t *stacks = xcalloc(source->stacks.count, sizeof *stacks);
    for (size_t id = 1; id < source->stacks.count; id++) {
        uint32_t parent = stacks[source->stacks.items[id].parent], frame = frames[source->stacks.items[id].frame];
        stacks[id] = frame == NO_FRAME ? parent : profile_stack_id(shower->result, parent, frame);
    }
    return stacks;
}

static void copy_samples(struct shower *shower)
{
    const struct profile *source = shower->source;
    AUTO_FREE uint32_t *stacks = show_stacks(shower);
    ARRAY_FOREACH (original, &source->samples) {
        struct profile_sample sample = *original;
        sample.stack = stacks[sample.stack];
        /* A filter had left only its class. */
        if (original->stack && !sample.stack) {
            struct profile_frame hidden = {.name = NAME_OF_HIDDEN, .kind = FRAME_MISSING};
            sample.stack =
                profile_stack_id(shower->result, PROFILE_EMPTY_STACK, profile_frame_id(shower->result, &hidden));
        }
        profile_add_sample(shower->result, &sample);
    }
}

/* Files keep a note as text alone. daemon/model/detail_notes.c writes these. */
bool is_note_on_other_detail(const struct profile_label *label, enum frame_detail shown)
{
    const char *lack = strstr(label->value, "% of the Smalltalk frames have ")
                           ?: strstr(label->value, "% of the innermost Smalltalk frames have ");
    if (strcmp(label->key, PROFILE_NOTE_KEY) != 0)
        return false;
    if (!lack)
        return strstr(label->value, UNKNOWN_CLASS_NOTE) && !(shown & DETAIL_CLASS);
    enum frame_detail named = (strstr(lack, " no line") ? DETAIL_LINE : 0) |
                              (strstr(lack, " an unknown block") ? DETAIL_BLOCK : 0) |
                              (strstr(lack, " an unknown receiver") ? DETAIL_RECEIVER : 0);
    return named && !(named & shown);
}

static void drop_notes_on_other_details(struct profile *profile)
{
    size_t count = 0;
    ARRAY_FOREACH (label, &profile->labels) {
        if (!is_note_on_other_detail(label, profile->details))
            profile->labels.items[count++] = *label;
    }
    profile->labels.count = count;
}

struct profile *profile_showing(const struct profile *profile, enum frame_detail details)
{
    if (!profile->details && !details)
        return NULL;
    struct profile *result = profile_new_without_samples(profile);
    result->details &= details;
    result->has_only_innermost_lines &= (result->details & DETAIL_LINE) != 0;
    drop_notes_on_other_details(result);
    enum frame_detail lacking = details_lacking(details, profile->details);
    if (lacking)
        profile_add_note(result, LACKS_DETAILS_NOTE, details_format(lacking).text);
    for (size_t track = 0; track < profile->track_labels.count; track++) {
        ARRAY_FOREACH (label, &profile->track_labels.items[track].all)
            profile_add_track_label(result, track, label->key, label->value);
    }

    struct shower shower = {.source = profile, .result = result};
    copy_samples(&shower);
    map_free(&shower.first_with_text);
    map_free(&shower.versions);
    map_free(&shower.version_counts);
    map_free(&shower.files);
    return result;
}
