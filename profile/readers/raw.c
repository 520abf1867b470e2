/* Folded stacks: frames with ';' between them, then blanks and a weight. */
#include "profile/detail.h"
#include "profile/readers/reading.h"
#include "util/buffer.h"

#include <errno.h>

#define KERNEL_MARK "_[k]"
#define END_OF_FILE_MARK '\x1A'

enum {
    LONGEST_NUMBER = 40,
    QUOTED_BYTES = 60,
};

struct span {
    const char *start, *end;
};

struct known_frame {
    size_t end; /* the offset of the ';' after it */
    uint32_t stack;
};

struct reader {
    struct reading *reading;
    struct buffer name, detail_texts;
    /* Files are mostly sorted, so a line shares many frames with the one before. */
    const char *last_line;
    ARRAY(struct known_frame) last_frames;
    size_t stack_lines, lines_with_two_weights;
    bool has_frames;
};

static bool is_blank(char character)
{
    return character == ' ' || character == '\t' || character == END_OF_FILE_MARK;
}

static bool starts_with(struct span span, const char *prefix)
{
    return (size_t)(span.end - span.start) >= strlen(prefix) && memcmp(span.start, prefix, strlen(prefix)) == 0;
}

static struct span trimmed(struct span span)
{
    while (span.start < span.end && is_blank(*span.start))
        span.start++;
    while (span.start < span.end && is_blank(span.end[-1]))
        span.end--;
    return span;
}

/* Takes the last word off `line`, if it is a number. */
static bool take_weight(struct span *line, double *weight)
{
    const char *start = line->end;
    while (start > line->start && !is_blank(start[-1]) && line->end - start < LONGEST_NUMBER)
        start--;
    char word[LONGEST_NUMBER + 1] = {0}, *rest;
    memcpy(word, start, line->end - start);
    *weight = strtod(word, &rest);
    if (!*word || (start > line->start && !is_blank(start[-1])) || *rest || word[strspn(word, "0123456789.+-eE")])
        return false;
    *line = trimmed((struct span){line->start, start});
    return true;
}

/* Only what the writer escapes: other \xNN stand for control characters, and stay so. */
static void unescape(struct buffer *name, struct span text)
{
    static const char *const escapes[][2] = {{"\\x3B", ";"}, {"\\x20", " "}, {"\\x5F", "_"}};
    name->size = 0;
    for (const char *slash; (slash = memchr(text.start, '\\', text.end - text.start));) {
        buffer_append(name, text.start, slash - text.start);
        size_t i = 0;
        while (i < COUNT_OF(escapes) && !starts_with((struct span){slash, text.end}, escapes[i][0]))
            i++;
        buffer_append_text(name, i < COUNT_OF(escapes) ? escapes[i][1] : "\\");
        text.start = slash + (i < COUNT_OF(escapes) ? strlen(escapes[i][0]) : 1);
    }
    buffer_append(name, text.start, text.end - text.start);
}

static uint32_t call(struct reader *reader, uint32_t stack, struct span text)
{
    struct profile *profile = reader->reading->profile;
    size_t mark_size = strlen(KERNEL_MARK);
    bool is_kernel =
        (size_t)(text.end - text.start) > mark_size && !memcmp(text.end - mark_size, KERNEL_MARK, mark_size);
    text.end -= is_kernel ? mark_size : 0;
    unescape(&reader->name, text);
    struct profile_frame frame = {.name = reader->name.data};
    frame.kind = is_kernel ? FRAME_KERNEL : guess_frame_kind(frame.name);
    /* A root of --by may have a method's name in it. */
    if (reader->reading->options.finds_details_in_names &&
        (frame.kind == FRAME_SMALLTALK || frame.kind == FRAME_LIBRARY)) {
        enum frame_detail found = detail_read_name(&frame, &reader->detail_texts);
        frame.kind = found ? FRAME_SMALLTALK : frame.kind;
        profile->details |= found;
    }
    if (reader->reading->options.finds_details_in_names && frame_is_new_object(&frame))
        profile->details |= DETAIL_CLASS;
    if (frame.kind == FRAME_LIBRARY && stack &&
        profile->frames.items[profile->stacks.items[stack].frame].kind == FRAME_GC)
        frame.kind = FRAME_GC;
    return reading_call(reader->reading, stack, reading_frame(reader->reading, &frame));
}

static uint32_t read_stack(struct reader *reader, struct span line)
{
    size_t shared = 0, offset = 0;
    uint32_t stack = PROFILE_EMPTY_STACK;
    ARRAY_FOREACH (known, &reader->last_frames) {
        if (known->end >= (size_t)(line.end - line.start) ||
            memcmp(line.start + offset, reader->last_line + offset, known->end + 1 - offset) != 0)
            break;
        shared++;
        offset = known->end + 1;
        stack = known->stack;
    }
    reader->last_frames.count = shared;
    reader->last_line = line.start;

    for (const char *at = line.start + offset; at < line.end && !reader->reading->problem;) {
        const char *separator = memchr(at, ';', line.end - at);
        struct span name = trimmed((struct span){at, separator ? separator : line.end});
        at = separator ? separator + 1 : line.end;
        if (name.start == name.end)
            continue;
        stack = call(reader, stack, name);
        if (separator)
            ARRAY_PUSH(&reader->last_frames, (struct known_frame){separator - line.start, stack});
    }
    return stack;
}

/* Returns what is wrong with it, or NULL. */
static const char *read_line(struct reader *reader, struct span line)
{
    if (memchr(line.start, '\0', line.end - line.start))
        return "there is a NUL byte in it";
    double weight, other_weight;
    struct span frames = line;
    if (line.start == line.end || starts_with(line, "# "))
        return NULL;
    if (!take_weight(&frames, &weight))
        return *line.start == '#' ? NULL : "expected a folded stack, such as 'main;work 12'";
    reading_add_sample(reader->reading, read_stack(reader, frames), 0, PROFILE_NO_CPU, weight);
    /* A number that is all there is before the weight may be a frame, or a first weight with no frames. */
    bool has_frames = frames.start < frames.end, has_two = take_weight(&frames, &other_weight);
    reader->has_frames |= has_frames;
    reader->stack_lines += frames.start < frames.end;
    reader->lines_with_two_weights += has_two && frames.start < frames.end;
    return reader->reading->problem;
}

static int read_lines(struct reader *reader, const char *bytes, size_t size, struct error *error)
{
    bool begins_with_blank = size > 0 && is_blank(*bytes);
    const char *end = bytes + size, *newline = NULL;
    for (size_t number = 1; bytes < end; number++) {
        if (!newline || newline < bytes)
            newline = memchr(bytes, '\n', end - bytes) ?: end;
        struct span line = {bytes, memchr(bytes, '\r', newline - bytes) ?: newline};
        bytes = line.end + (line.end < end) + (line.end + 1 == newline && newline < end);
        /* Files that were joined have a mark in the middle. */
        line.start += starts_with(line, UTF8_MARK) ? strlen(UTF8_MARK) : 0;
        line = trimmed(line);
        const char *problem = read_line(reader, line);
        int quoted = line.end - line.start < QUOTED_BYTES ? (int)(line.end - line.start) : QUOTED_BYTES;
        if (problem)
            return error_set(error, -EBADMSG, "line %zu: %s; it ends in '%.*s'", number, problem, quoted,
                             line.end - quoted);
    }
    /* Profilers write a blank before a weight that has no frames. Without that, it is just a file of numbers. */
    if (reader->reading->weights.count > 0 && !reader->has_frames && !begins_with_blank)
        return error_set(error, -EBADMSG, "it holds only numbers; expected folded stacks, such as 'main;work 12'");
    if (reader->stack_lines > 1 && reader->lines_with_two_weights == reader->stack_lines)
        return error_set(error, -EBADMSG,
                         "every line has two weights, as in a difference; give the two profiles to 'diff'");
    return 0;
}

int raw_read(struct reading *reading, const char *bytes, size_t size, struct error *error)
{
    struct reader reader = {.reading = reading};
    profile_track_id(reading->profile, &(struct profile_track){0});
    int result = read_lines(&reader, bytes, size, error);
    buffer_free(&reader.name);
    buffer_free(&reader.detail_texts);
    ARRAY_FREE(&reader.last_frames);
    return result;
}
