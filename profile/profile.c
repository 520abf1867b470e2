#include "profile/profile.h"

#include "util/map.h"
#include "util/text.h"

enum {
    SMALLEST_TEXT_BLOCK = 1 << 12,
    LARGEST_TEXT_BLOCK = 1 << 20,
};

/* Frames and tracks are found by hash, and hold their id + 1. */
struct profile_index {
    struct map texts, frames, tracks, stacks, sources;
    /* Texts lie in blocks. One by one they would lie among longer-lived allocations, which then keep their pages. */
    ARRAY(char *) text_blocks;
    char *next_text;
    size_t text_room, text_bytes;
};

struct profile *profile_new(enum profile_mode mode, uint32_t rate_hz)
{
    struct profile *profile = xcalloc(1, sizeof *profile);
    profile->mode = mode;
    profile->rate_hz = rate_hz;
    profile->index = xcalloc(1, sizeof *profile->index);
    ARRAY_PUSH(&profile->stacks, (struct profile_stack){0});
    return profile;
}

struct profile *profile_new_like(const struct profile *model)
{
    struct profile *profile = profile_new(model->mode, model->rate_hz);
    profile->decimals = model->decimals;
    profile->is_cpu_time = model->is_cpu_time;
    profile->sample_type = profile_text(profile, model->sample_type);
    profile->start_ns = model->start_ns;
    profile->end_ns = model->end_ns;
    profile->unobserved_ns = model->unobserved_ns;
    profile->host = profile_text(profile, model->host);
    profile->details = model->details;
    profile->has_only_innermost_lines = model->has_only_innermost_lines;
    ARRAY_FOREACH (label, &model->labels)
        profile_add_label(profile, label->key, label->value);
    return profile;
}

struct profile *profile_new_without_samples(const struct profile *model)
{
    struct profile *profile = profile_new_like(model);
    free(profile_copy_tracks(profile, model));
    return profile;
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    ARRAY_FOREACH (block, &profile->index->text_blocks)
        free(*block);
    ARRAY_FREE(&profile->index->text_blocks);
    map_free(&profile->index->texts);
    map_free(&profile->index->frames);
    map_free(&profile->index->tracks);
    map_free(&profile->index->stacks);
    map_free(&profile->index->sources);
    free(profile->index);
    ARRAY_FREE(&profile->sources);
    ARRAY_FREE(&profile->labels);
    ARRAY_FREE(&profile->frames);
    ARRAY_FREE(&profile->stacks);
    ARRAY_FREE(&profile->tracks);
    ARRAY_FOREACH (labels, &profile->track_labels)
        ARRAY_FREE(&labels->all);
    ARRAY_FREE(&profile->track_labels);
    ARRAY_FREE(&profile->samples);
    ARRAY_FREE(&profile->markers);
    ARRAY_FOREACH (counter, &profile->counters)
        ARRAY_FREE(&counter->points);
    ARRAY_FREE(&profile->counters);
    free(profile);
}

/* The samples' spare room is left out: it is large, and takes no memory until it is written. */
size_t profile_bytes(const struct profile *profile)
{
    const struct profile_index *index = profile->index;
    size_t point_bytes = 0;
    ARRAY_FOREACH (counter, &profile->counters)
        point_bytes += ARRAY_BYTES(&counter->points);
    return index->text_bytes + map_bytes(&index->texts) + map_bytes(&index->frames) + map_bytes(&index->tracks) +
           map_bytes(&index->stacks) + ARRAY_BYTES(&profile->frames) + ARRAY_BYTES(&profile->stacks) +
           ARRAY_BYTES(&profile->tracks) + ARRAY_BYTES(&profile->markers) + ARRAY_BYTES(&profile->counters) +
           map_bytes(&index->sources) + ARRAY_BYTES(&profile->sources) + point_bytes +
           profile->samples.count * sizeof(struct profile_sample);
}

struct profile profile_take_stacks(struct profile *profile)
{
    struct profile taken = {.frames = profile->frames, .stacks = profile->stacks};
    memset(&profile->frames, 0, sizeof profile->frames);
    memset(&profile->stacks, 0, sizeof profile->stacks);
    map_free(&profile->index->frames);
    map_free(&profile->index->stacks);
    ARRAY_PUSH(&profile->stacks, (struct profile_stack){0});
    return taken;
}

/* Where `text` is absent, `key` is left at the place for it. */
static const char *find_text(const struct map *texts, const char *text, uint64_t *key)
{
    for (*key = hash_text(0, text);; ++*key) {
        const char *known = map_get_pointer(texts, *key);
        if (!known || strcmp(known, text) == 0)
            return known;
    }
}

static char *copy_to_block(struct profile_index *index, const char *text)
{
    size_t size = strlen(text) + 1;
    if (size > index->text_room) {
        size_t grown = index->text_bytes / 2 + SMALLEST_TEXT_BLOCK;
        index->text_room = size + (grown < LARGEST_TEXT_BLOCK ? grown : LARGEST_TEXT_BLOCK);
        index->text_bytes += index->text_room;
        index->next_text = xreallocarray(NULL, index->text_room, 1);
        ARRAY_PUSH(&index->text_blocks, index->next_text);
    }
    char *copy = memcpy(index->next_text, text, size);
    index->next_text += size;
    index->text_room -= size;
    return copy;
}

const char *profile_text(struct profile *profile, const char *text)
{
    if (!text)
        return NULL;
    struct map *texts = &profile->index->texts;
    uint64_t key;
    const char *known = find_text(texts, text, &key);
    if (known)
        return known;

    AUTO_FREE char *clean = text_clean(text);
    known = find_text(texts, clean, &key);
    if (known)
        return known;
    char *copy = copy_to_block(profile->index, clean);
    map_put_pointer(texts, key, copy);
    return copy;
}

void profile_add_label(struct profile *profile, const char *key, const char *value)
{
    struct profile_label added = {profile_text(profile, key), profile_text(profile, value)};
    ARRAY_FOREACH (label, &profile->labels) {
        if (label->key == added.key && label->value == added.value)
            return;
    }
    ARRAY_PUSH(&profile->labels, added);
}

void profile_add_track_label(struct profile *profile, uint32_t track, const char *key, const char *value)
{
    while (profile->track_labels.count <= track)
        ARRAY_PUSH(&profile->track_labels, (struct profile_labels){0});
    ARRAY_PUSH(&profile->track_labels.items[track].all,
               (struct profile_label){profile_text(profile, key), profile_text(profile, value)});
}

static bool frames_equal(const struct profile_frame *a, const struct profile_frame *b)
{
    return a->name == b->name && a->library == b->library && a->file == b->file &&
           a->receiver_class == b->receiver_class && a->address == b->address && a->line == b->line &&
           a->bytecode_pc == b->bytecode_pc && a->kind == b->kind && a->inlined == b->inlined && a->block == b->block &&
           a->method == b->method && a->plain_name == b->plain_name;
}

uint32_t profile_frame_id(struct profile *profile, const struct profile_frame *frame)
{
    struct profile_frame own = *frame;
    own.name = profile_text(profile, frame->name);
    own.library = profile_text(profile, frame->library);
    own.file = profile_text(profile, frame->file);
    own.receiver_class = profile_text(profile, frame->receiver_class);
    own.plain_name = profile_text(profile, frame->plain_name);

    uint64_t key = hash_word((uintptr_t)own.name, (uintptr_t)own.library ^ own.address);
    key = hash_word(key, (uintptr_t)own.file ^ (uintptr_t)own.receiver_class ^ own.line ^ own.bytecode_pc);
    key = hash_word(key, own.method ^ own.block);
    for (uint64_t found; (found = map_get(&profile->index->frames, key)); key++) {
        if (frames_equal(&profile->frames.items[found - 1], &own))
            return found - 1;
    }
    ARRAY_PUSH(&profile->frames, own);
    map_put(&profile->index->frames, key, profile->frames.count);
    return profile->frames.count - 1;
}

const struct profile_source *profile_find_source(const struct profile *profile, uint64_t method)
{
    uint64_t found = map_get(&profile->index->sources, method);
    return found ? &profile->sources.items[found - 1] : NULL;
}

void profile_add_source(struct profile *profile, const struct profile_source *source)
{
    if (!source->method || profile_find_source(profile, source->method))
        return;
    AUTO_FREE char *text = source->text ? text_clean_lines(source->text) : NULL;
    ARRAY_PUSH(&profile->sources,
               (struct profile_source){source->method, text ? copy_to_block(profile->index, text) : NULL,
                                       profile_text(profile, source->reason)});
    map_put(&profile->index->sources, source->method, profile->sources.count);
}

static bool tracks_equal(const struct profile_track *a, const struct profile_track *b)
{
    return a->vm_id == b->vm_id && a->image == b->image && a->thread_name == b->thread_name &&
           a->process_name == b->process_name && a->pid == b->pid && a->tid == b->tid &&
           a->process_id == b->process_id && a->priority == b->priority && a->namesake == b->namesake;
}

uint32_t profile_track_id(struct profile *profile, const struct profile_track *track)
{
    struct profile_track own = *track;
    own.vm_id = profile_text(profile, track->vm_id);
    own.image = profile_text(profile, track->image);
    own.thread_name = profile_text(profile, track->thread_name);
    own.process_name = profile_text(profile, track->process_name);

    uint64_t key = hash_word((uintptr_t)own.vm_id ^ own.tid, (uintptr_t)own.process_name ^ own.priority);
    key = hash_word(key, (uintptr_t)own.thread_name ^ own.process_id ^ (uint64_t)own.namesake << 32);
    key = hash_word(key, (uintptr_t)own.image ^ own.pid);
    for (uint64_t found; (found = map_get(&profile->index->tracks, key)); key++) {
        if (tracks_equal(&profile->tracks.items[found - 1], &own))
            return found - 1;
    }
    ARRAY_PUSH(&profile->tracks, own);
    map_put(&profile->index->tracks, key, profile->tracks.count);
    return profile->tracks.count - 1;
}

uint32_t profile_stack_id(struct profile *profile, uint32_t parent, uint32_t frame)
{
    uint64_t key = (uint64_t)parent << 32 | frame;
    uint32_t id = map_get(&profile->index->stacks, key);
    if (id == PROFILE_EMPTY_STACK) {
        id = profile->stacks.count;
        ARRAY_PUSH(&profile->stacks, (struct profile_stack){parent, frame});
        map_put(&profile->index->stacks, key, id);
    }
    return id;
}

void profile_add_sample(struct profile *profile, const struct profile_sample *sample)
{
    ARRAY_PUSH(&profile->samples, *sample);
}

void profile_add_marker(struct profile *profile, const struct profile_marker *marker)
{
    struct profile_marker own = *marker;
    own.name = profile_text(profile, marker->name);
    ARRAY_PUSH(&profile->markers, own);
}

void profile_add_counter_point(struct profile *profile, const struct profile_counter *series,
                               struct counter_point point)
{
    struct profile_counter own = {profile_text(profile, series->name), series->unit, .track = series->track};
    ARRAY_FOREACH (counter, &profile->counters) {
        if (counter->name == own.name && counter->unit == own.unit && counter->track == own.track) {
            ARRAY_PUSH(&counter->points, point);
            return;
        }
    }
    ARRAY_PUSH(&own.points, point);
    ARRAY_PUSH(&profile->counters, own);
}

static bool is_same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* Returns the id that it gets, which is another if the profile has a different source under its own. */
static uint64_t copy_source(struct profile *profile, struct profile_source source)
{
    for (const struct profile_source *known; (known = profile_find_source(profile, source.method));) {
        if (is_same_text(known->text, source.text) && is_same_text(known->reason, source.reason))
            break;
        source.method = hash_text(source.method, source.text ?: source.reason ?: "") ?: 1;
    }
    profile_add_source(profile, &source);
    return source.method;
}

uint32_t *profile_copy_frames(struct profile *profile, const struct profile *source)
{
    struct map methods = {0};
    ARRAY_FOREACH (original, &source->sources)
        map_put(&methods, original->method, copy_source(profile, *original));
    uint32_t *ids = xcalloc(source->frames.count + 1, sizeof *ids);
    for (size_t i = 0; i < source->frames.count; i++) {
        struct profile_frame frame = source->frames.items[i];
        frame.method = map_get(&methods, frame.method) ?: frame.method;
        ids[i] = profile_frame_id(profile, &frame);
    }
    map_free(&methods);
    return ids;
}

uint32_t *profile_copy_stacks(struct profile *profile, const struct profile *source, const uint32_t *frames)
{
    uint32_t *ids = xcalloc(source->stacks.count, sizeof *ids);
    for (size_t i = 1; i < source->stacks.count; i++)
        ids[i] = profile_stack_id(profile, ids[source->stacks.items[i].parent], frames[source->stacks.items[i].frame]);
    return ids;
}

uint32_t *profile_copy_tracks(struct profile *profile, const struct profile *source)
{
    uint32_t *ids = xcalloc(source->tracks.count + 1, sizeof *ids);
    for (size_t i = 0; i < source->tracks.count; i++)
        ids[i] = profile_track_id(profile, &source->tracks.items[i]);
    ARRAY_FOREACH (original, &source->markers) {
        struct profile_marker marker = *original;
        marker.track = ids[marker.track];
        profile_add_marker(profile, &marker);
    }
    ARRAY_FOREACH (counter, &source->counters) {
        struct profile_counter series = {counter->name, counter->unit, .track = ids[counter->track]};
        ARRAY_FOREACH (point, &counter->points)
            profile_add_counter_point(profile, &series, *point);
    }
    return ids;
}

uint64_t *profile_stack_totals(const struct profile *profile)
{
    uint64_t *totals = xcalloc(profile->stacks.count, sizeof *totals);
    ARRAY_FOREACH (sample, &profile->samples)
        totals[sample->stack] += sample->weight;
    for (size_t i = profile->stacks.count - 1; i > 0; i--)
        totals[profile->stacks.items[i].parent] += totals[i];
    return totals;
}
