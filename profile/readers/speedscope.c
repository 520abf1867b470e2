/* speedscope's own format, with sampled and evented profiles. Members may come in any order. */
#include "profile/read.h"
#include "profile/readers/reading.h"
#include "profile/summary.h"
#include "util/clock.h"
#include "util/json_scanner.h"

#include <errno.h>

#define LATEST_SECONDS 9e9

enum quantity {
    QUANTITY_UNKNOWN,
    QUANTITY_COUNT,
    QUANTITY_BYTES,
    QUANTITY_TIME, /* kept in nanoseconds until all is read */
};

struct reader {
    struct reading *reading;
    struct json_scanner json;
    ARRAY(uint32_t) frames;
    ARRAY(uint32_t) last_stack; /* its prefixes, the shortest first */
    enum quantity quantity;
    bool is_ours, says_cpu, has_events;
    uint32_t track;
    double scale;
};

static void fail_at(struct reader *reader, const char *value, const char *problem)
{
    json_scan_seek(&reader->json, value);
    json_scan_fail(&reader->json, problem);
}

static void check_limits(struct reader *reader)
{
    if (reader->reading->problem)
        json_scan_fail(&reader->json, reader->reading->problem);
}

static uint32_t number_at(struct reader *reader, const char *value)
{
    double number = json_scan_number_at(&reader->json, value);
    return number >= 0 && number <= UINT32_MAX ? (uint32_t)number : 0;
}

static uint64_t time_at(struct reader *reader, const char *value)
{
    double seconds = json_scan_number_at(&reader->json, value);
    return seconds > 0 && seconds < LATEST_SECONDS ? ((uint64_t)(seconds * 2000) + 1) / 2 * NS_PER_MS : 0;
}

static void read_labels(struct reader *reader)
{
    struct json_scanner *json = &reader->json;
    JSON_SCAN_ARRAY (json) {
        const char *values[2];
        json_scan_members(json, (const char *[]){"key", "value", NULL}, values);
        AUTO_FREE char *key = json_scan_string_at(json, values[0]), *value = json_scan_string_at(json, values[1]);
        if (key && value)
            reading_add_label(reader->reading, key, value);
        check_limits(reader);
    }
}

static void read_metadata(struct reader *reader)
{
    enum {
        MODE,
        RATE,
        FROM,
        TO,
        HOST,
        LABELS,
        DETAIL,
        INNERMOST,
        COUNT
    };
    const char *values[COUNT];
    struct json_scanner *json = &reader->json;
    struct profile *profile = reader->reading->profile;
    json_scan_members(
        json,
        (const char *[]){"mode", "rate", "from", "to", "host", "labels", "detail", "has_only_innermost_lines", NULL},
        values);
    AUTO_FREE char *mode = json_scan_string_at(json, values[MODE]), *host = json_scan_string_at(json, values[HOST]);
    if (mode && profile_mode_named(mode) < PROFILE_MODE_COUNT)
        profile->mode = profile_mode_named(mode);
    reader->says_cpu = mode && strcmp(mode, profile_mode_name(PROFILE_CPU)) == 0;
    profile->rate_hz = number_at(reader, values[RATE]);
    if (profile->rate_hz > READ_MOST_RATE_HZ)
        fail_at(reader, values[RATE], "the rate is too high");
    profile->start_ns = time_at(reader, values[FROM]);
    profile->end_ns = time_at(reader, values[TO]);
    profile->host = host && *host ? profile_text(profile, host) : NULL;
    AUTO_FREE char *details = json_scan_string_at(json, values[DETAIL]);
    reading_set_details(reader->reading, details ?: "");
    profile->has_only_innermost_lines = values[INNERMOST] && *values[INNERMOST] == 't';
    if (values[LABELS]) {
        json_scan_seek(json, values[LABELS]);
        read_labels(reader);
    }
}

static uint64_t method_at(struct reader *reader, const char *value)
{
    AUTO_FREE char *text = json_scan_string_at(&reader->json, value);
    return text ? strtoull(text, NULL, 16) : 0;
}

static void read_source(struct reader *reader)
{
    const char *values[3];
    json_scan_members(&reader->json, (const char *[]){"method", "text", "reason", NULL}, values);
    AUTO_FREE char *text = json_scan_string_at(&reader->json, values[1]);
    AUTO_FREE char *reason = json_scan_string_at(&reader->json, values[2]);
    reading_add_source(reader->reading, &(struct profile_source){method_at(reader, values[0]), text, reason});
    check_limits(reader);
}

static void read_frame(struct reader *reader)
{
    enum {
        NAME,
        FILE_NAME,
        LINE,
        KIND,
        PLAIN_NAME,
        RECEIVER,
        BLOCK,
        PC,
        METHOD,
        COUNT
    };
    const char *values[COUNT];
    struct json_scanner *json = &reader->json;
    json_scan_members(
        json, (const char *[]){"name", "file", "line", "kind", "plain_name", "receiver", "block", "pc", "method", NULL},
        values);
    AUTO_FREE char *name = json_scan_string_at(json, values[NAME]),
                   *file = json_scan_string_at(json, values[FILE_NAME]);
    AUTO_FREE char *kind = reader->is_ours ? json_scan_string_at(json, values[KIND]) : NULL;
    struct profile_frame frame = {.name = name, .line = number_at(reader, values[LINE])};
    frame.file = file && *file ? file : NULL;
    frame.kind = guess_frame_kind(name ? name : "");
    for (enum frame_kind known = 0; kind && known < FRAME_KIND_COUNT; known++) {
        if (strcmp(kind, frame_kind_name(known)) == 0)
            frame.kind = known;
    }
    /* The name and the file only spell the same for other readers. */
    bool has_detail = reader->reading->profile->details && frame.kind == FRAME_SMALLTALK && values[PLAIN_NAME];
    AUTO_FREE char *plain_name = has_detail ? json_scan_string_at(json, values[PLAIN_NAME]) : NULL;
    AUTO_FREE char *receiver = has_detail ? json_scan_string_at(json, values[RECEIVER]) : NULL;
    if (has_detail)
        frame = (struct profile_frame){.name = plain_name,
                                       .receiver_class = receiver,
                                       .line = frame.line,
                                       .bytecode_pc = number_at(reader, values[PC]),
                                       .kind = FRAME_SMALLTALK,
                                       .block = number_at(reader, values[BLOCK]),
                                       .method = method_at(reader, values[METHOD])};
    ARRAY_PUSH(&reader->frames, reading_frame(reader->reading, &frame));
    check_limits(reader);
}

static bool read_frame_index(struct reader *reader, uint32_t *frame)
{
    const char *place = reader->json.at;
    double index = json_scan_number(&reader->json);
    if (index < 0 || index >= (double)reader->frames.count || index != (uint32_t)index)
        fail_at(reader, place, "there is no frame with this index");
    if (!reader->json.problem)
        *frame = reader->frames.items[(uint32_t)index];
    return !reader->json.problem;
}

static void add_sample(struct reader *reader, uint32_t stack, double weight)
{
    reading_add_sample(reader->reading, stack, reader->track, PROFILE_NO_CPU, weight * reader->scale);
    check_limits(reader);
}

/* Neighbouring samples share most of their frames, which then need no look-up. */
static uint32_t read_stack(struct reader *reader)
{
    const struct profile *profile = reader->reading->profile;
    uint32_t stack = PROFILE_EMPTY_STACK, frame, depth = 0;
    JSON_SCAN_ARRAY (&reader->json) {
        if (!read_frame_index(reader, &frame))
            break;
        if (depth >= reader->last_stack.count ||
            profile->stacks.items[reader->last_stack.items[depth]].frame != frame) {
            reader->last_stack.count = depth;
            ARRAY_PUSH(&reader->last_stack, reading_call(reader->reading, stack, frame));
            check_limits(reader);
        }
        stack = reader->last_stack.items[depth++];
    }
    return stack;
}

static void read_samples(struct reader *reader, const char *samples, const char *weights)
{
    static const char mismatch[] = "there are not as many weights as samples";
    struct json_scanner *json = &reader->json;
    json_scan_seek(json, weights);
    bool has_weight = json_scan_enter(json, '[');
    weights = json->at;
    json_scan_seek(json, samples);
    JSON_SCAN_ARRAY (json) {
        uint32_t stack = read_stack(reader);
        if (!has_weight)
            json_scan_fail(json, mismatch);
        samples = json->at;
        json_scan_seek(json, weights);
        add_sample(reader, stack, json_scan_number(json));
        has_weight = json_scan_next(json, ']');
        weights = json->at;
        json_scan_seek(json, samples);
    }
    if (has_weight)
        fail_at(reader, weights, mismatch);
}

static void read_events(struct reader *reader)
{
    enum {
        TYPE,
        AT,
        FRAME,
        COUNT
    };
    struct json_scanner *json = &reader->json;
    const struct profile *profile = reader->reading->profile;
    uint32_t stack = PROFILE_EMPTY_STACK, frame;
    double last = 0;
    JSON_SCAN_ARRAY (json) {
        const char *values[COUNT], *start = json->at;
        json_scan_members(json, (const char *[]){"type", "at", "frame", NULL}, values);
        const char *end = json->at;
        if (!values[TYPE] || !values[AT] || !values[FRAME])
            fail_at(reader, start, "an event needs a type, a time ('at') and a frame");
        json_scan_seek(json, values[FRAME]);
        if (!read_frame_index(reader, &frame))
            break;
        double at = json_scan_number_at(json, values[AT]);
        if (stack && at < last)
            fail_at(reader, values[AT], "this event is earlier than the one before it");
        /* While no frame is open, nothing runs. */
        if (stack)
            add_sample(reader, stack, at - last);
        last = at;

        json_scan_seek(json, values[TYPE]);
        const char *type = json_scan_string(json);
        if (strcmp(type, "O") == 0)
            stack = reading_call(reader->reading, stack, frame);
        else if (strcmp(type, "C") != 0)
            fail_at(reader, values[TYPE], "an event's type is O or C");
        else if (stack && profile->stacks.items[stack].frame == frame)
            stack = profile->stacks.items[stack].parent;
        else
            fail_at(reader, values[FRAME], "this closes a frame that is not the innermost open one");
        check_limits(reader);
        json_scan_seek(json, end);
    }
    if (stack)
        json_scan_fail(json, "a frame is still open after the last event");
}

static uint32_t read_track(struct reader *reader)
{
    enum {
        VM,
        IMAGE,
        THREAD,
        PROCESS,
        PID,
        TID,
        PROCESS_ID,
        PRIORITY,
        NAMESAKE,
        COUNT
    };
    const char *values[COUNT], *texts[PID];
    struct profile *profile = reader->reading->profile;
    json_scan_members(
        &reader->json,
        (const char *[]){"vm", "image", "thread", "process", "pid", "tid", "process_id", "priority", "namesake", NULL},
        values);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        AUTO_FREE char *text = json_scan_string_at(&reader->json, values[i]);
        texts[i] = text && *text ? profile_text(profile, text) : NULL;
    }
    return profile_track_id(
        profile,
        &(struct profile_track){texts[VM], texts[IMAGE], texts[THREAD], texts[PROCESS], number_at(reader, values[PID]),
                                number_at(reader, values[TID]), number_at(reader, values[PROCESS_ID]),
                                number_at(reader, values[PRIORITY]), number_at(reader, values[NAMESAKE])});
}

static void read_unit(struct reader *reader, const char *value)
{
    AUTO_FREE char *unit = value ? json_scan_string_at(&reader->json, value) : xstrdup("none");
    double ns = nanoseconds_in(unit);
    enum quantity quantity = ns > 0 ? QUANTITY_TIME : strcmp(unit, "bytes") == 0 ? QUANTITY_BYTES : QUANTITY_COUNT;
    if (reader->quantity != QUANTITY_UNKNOWN && reader->quantity != quantity)
        fail_at(reader, value ? value : reader->json.at,
                "this profile's unit cannot be added to that of the one before");
    reader->quantity = quantity;
    reader->scale = ns > 0 ? ns : 1;
}

static void read_profile(struct reader *reader)
{
    enum {
        NAME,
        UNIT,
        SAMPLES,
        WEIGHTS,
        EVENTS,
        TRACK,
        COUNT
    };
    struct json_scanner *json = &reader->json;
    struct profile *profile = reader->reading->profile;
    const char *values[COUNT], *start = json->at;
    json_scan_members(json, (const char *[]){"name", "unit", "samples", "weights", "events", "track", NULL}, values);
    const char *end = json->at;
    read_unit(reader, values[UNIT]);
    if (reader->is_ours && values[TRACK]) {
        json_scan_seek(json, values[TRACK]);
        reader->track = read_track(reader);
    } else {
        AUTO_FREE char *name = json_scan_string_at(json, values[NAME]);
        reader->track = profile_track_id(profile, &(struct profile_track){.thread_name = name});
    }

    if (values[EVENTS]) {
        reader->has_events = true;
        json_scan_seek(json, values[EVENTS]);
        read_events(reader);
    } else if (values[SAMPLES] && values[WEIGHTS]) {
        read_samples(reader, values[SAMPLES], values[WEIGHTS]);
    } else {
        fail_at(reader, start, "a profile needs samples and weights, or events");
    }
    json_scan_seek(json, end);
}

/* Samples that all last equally long tell their rate. Other time is kept in microseconds. */
static void settle_unit(struct reader *reader)
{
    struct reading *reading = reader->reading;
    struct profile *profile = reading->profile;
    if (reader->quantity != QUANTITY_TIME) {
        enum profile_mode of_bytes = profile->mode == PROFILE_RETAINED ? PROFILE_RETAINED : PROFILE_ALLOC;
        profile->mode = reader->quantity == QUANTITY_BYTES ? of_bytes : PROFILE_CPU;
        return;
    }
    if (reader->says_cpu && !profile->rate_hz) {
        profile->mode = PROFILE_WALL;
        profile->is_cpu_time = true;
    }
    bool says_what_it_is = reader->is_ours && profile_is_timed(profile);
    bool is_even = !says_what_it_is && !reader->has_events && reading->weights.count > 1;
    ARRAY_FOREACH (weight, &reading->weights)
        is_even &= *weight == reading->weights.items[0];
    if (!says_what_it_is) {
        profile->rate_hz = is_even ? rate_of_period(reading->weights.items[0]) : 0;
        profile->mode = profile->rate_hz ? PROFILE_CPU : PROFILE_WALL;
        profile_add_note(profile, "The file does not say whether its time is CPU time or wall time.");
    }
    double unit_ns = profile->mode == PROFILE_WALL ? NS_PER_US
                     : is_even                     ? reading->weights.items[0]
                                                   : (double)NS_PER_S / profile->rate_hz;
    ARRAY_FOREACH (weight, &reading->weights)
        *weight /= unit_ns;
}

/* Returns false for JSON of another kind. */
static bool read_file(struct reader *reader)
{
    enum {
        SHARED,
        PROFILES,
        EXPORTER,
        METADATA,
        SOURCES,
        COUNT
    };
    const char *values[COUNT], *frames;
    struct json_scanner *json = &reader->json;
    if (json_scan_peek(json) == '[')
        return false;
    json_scan_members(json, (const char *[]){"shared", "profiles", "exporter", "metadata", "sources", NULL}, values);
    json_scan_expect_end(json);
    if (!values[SHARED] || !values[PROFILES])
        return json->problem;

    AUTO_FREE char *exporter = json_scan_string_at(json, values[EXPORTER]);
    reader->is_ours = exporter && strncmp(exporter, "st-spy@", strlen("st-spy@")) == 0 && values[METADATA];
    if (reader->is_ours) {
        json_scan_seek(json, values[METADATA]);
        read_metadata(reader);
    }
    if (reader->reading->profile->details && values[SOURCES]) {
        json_scan_seek(json, values[SOURCES]);
        JSON_SCAN_ARRAY (json)
            read_source(reader);
    }
    json_scan_seek(json, values[SHARED]);
    json_scan_members(json, (const char *[]){"frames", NULL}, &frames);
    if (!frames)
        fail_at(reader, values[SHARED], "'shared' has no frames");
    json_scan_seek(json, frames);
    JSON_SCAN_ARRAY (json)
        read_frame(reader);
    json_scan_seek(json, values[PROFILES]);
    JSON_SCAN_ARRAY (json)
        read_profile(reader);
    settle_unit(reader);
    return true;
}

int speedscope_read(struct reading *reading, const char *bytes, size_t size, struct error *error)
{
    struct reader reader = {.reading = reading, .json = {.at = bytes, .end = bytes + size}};
    reading->has_order = true;
    bool is_speedscope = read_file(&reader);
    buffer_free(&reader.json.text);
    ARRAY_FREE(&reader.frames);
    ARRAY_FREE(&reader.last_stack);
    if (!is_speedscope)
        return error_set(error, -EBADMSG,
                         "it is JSON, but not speedscope's; the formats that can be read are " READ_FORMATS);
    if (!reader.json.problem)
        return 0;

    size_t line = 1;
    for (const char *newline; (newline = memchr(bytes, '\n', reader.json.at - bytes)); bytes = newline + 1)
        line++;
    return error_set(error, -EBADMSG, "line %zu, column %td: %s", line, reader.json.at - bytes + 1,
                     reader.json.problem);
}
