#include "profile/detail.h"

#include "util/frame_names.h"

#include <errno.h>
#include <stdio.h>

/* The keys come in the order in which they are written. */
static const struct {
    const char *name;
    enum frame_detail details;
    bool is_key;
} words[] = {
    {"receiver", DETAIL_RECEIVER, true}, {"block", DETAIL_BLOCK, true},         {"line", DETAIL_LINE, true},
    {"class", DETAIL_CLASS, true},       {"all", DETAIL_ALL_WITH_CLASS, false}, {"none", 0, false},
};

/* Nine always fit, and never spell PROFILE_UNKNOWN. */
#define MOST_DIGITS 9

#define HOW_TO_ASK "use any of %s, with commas, or all or none"

static int parse(enum frame_detail *details, const char *text, enum frame_detail possible, struct error *error)
{
    const char *keys = possible & DETAIL_CLASS ? "receiver, block, line and class" : "receiver, block and line";
    if (!text)
        return 0;
    AUTO_FREE char *copy = xstrdup(text);
    char *rest = NULL;
    enum frame_detail asked = 0;
    bool says_none = false;
    for (char *name = strtok_r(copy, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest)) {
        size_t i = 0;
        while (i < COUNT_OF(words) && strcmp(name, words[i].name) != 0)
            i++;
        if (i == COUNT_OF(words))
            return error_set(error, -EINVAL, "there is no detail '%.60s'; " HOW_TO_ASK, name, keys);
        if (words[i].is_key && !(words[i].details & possible))
            return error_set(error, -EINVAL, CLASS_NEEDS_OBJECTS);
        asked |= words[i].details & possible;
        says_none |= !words[i].details;
    }
    if (asked && says_none)
        return error_set(error, -EINVAL, "the detail 'none' does not go with others");
    if (!asked && !says_none)
        return error_set(error, -EINVAL, "no detail is named; " HOW_TO_ASK, keys);
    *details = asked;
    return 0;
}

int details_parse(enum frame_detail *details, const char *text, struct error *error)
{
    return parse(details, text, DETAIL_ALL, error);
}

int details_parse_with_class(enum frame_detail *details, const char *text, struct error *error)
{
    return parse(details, text, DETAIL_ALL_WITH_CLASS, error);
}

enum frame_detail details_lacking(enum frame_detail asked, enum frame_detail available)
{
    return (asked == DETAIL_ALL_WITH_CLASS ? DETAIL_ALL : asked) & ~available;
}

struct details_text details_format(enum frame_detail details)
{
    struct details_text result = {"none"};
    size_t size = 0;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (words[i].is_key && details & words[i].details)
            size += snprintf(result.text + size, sizeof result.text - size, "%s%s", size ? "," : "", words[i].name);
    }
    return result;
}

bool is_name_of_new_object(const char *name)
{
    return strncmp(name, NEW_OBJECT_PREFIX, strlen(NEW_OBJECT_PREFIX)) == 0 && name[strlen(name) - 1] == ']';
}

bool frame_is_new_object(const struct profile_frame *frame)
{
    return frame->kind == FRAME_VM && is_name_of_new_object(frame->name);
}

const char *method_of_frame_name(const char *name)
{
    return strncmp(name, BLOCK_PREFIX, strlen(BLOCK_PREFIX)) == 0 ? name + strlen(BLOCK_PREFIX) : name;
}

static void append_number(struct buffer *name, const char *before, uint32_t number, const char *after)
{
    if (number == PROFILE_UNKNOWN)
        buffer_printf(name, "%s?%s", before, after);
    else
        buffer_printf(name, "%s%u%s", before, number, after);
}

void detail_append_name(struct buffer *name, const struct profile_frame *frame, enum frame_detail details)
{
    const char *rest = frame_plain_name(frame), *selector = frame->kind == FRAME_SMALLTALK ? strstr(rest, ">>") : NULL;
    if (!selector) {
        buffer_append_text(name, rest);
        return;
    }
    if (method_of_frame_name(rest) != rest) {
        rest = method_of_frame_name(rest);
        if (details & DETAIL_BLOCK && frame->block)
            append_number(name, "[", frame->block, "] in ");
        else
            buffer_append_text(name, BLOCK_PREFIX);
    }
    if (details & DETAIL_RECEIVER && frame->receiver_class)
        buffer_printf(name, "%s(%.*s)%s", frame->receiver_class, (int)(selector - rest), rest, selector);
    else
        buffer_append_text(name, rest);
    if (!(details & DETAIL_LINE))
        return;
    if (frame->line || frame->bytecode_pc == PROFILE_UNKNOWN)
        append_number(name, " (line ", frame->line ?: PROFILE_UNKNOWN, ")");
    else if (frame->bytecode_pc)
        append_number(name, " (pc ", frame->bytecode_pc, ")");
}

/* Reads what append_number() wrote, and returns its end; or NULL. */
static const char *read_number(const char *at, const char *before, uint32_t *number, const char *after)
{
    if (strncmp(at, before, strlen(before)) != 0)
        return NULL;
    at += strlen(before);
    size_t size = *at == '?' ? 1 : strspn(at, "0123456789");
    if (size == 0 || size > MOST_DIGITS || *at == '0' || strncmp(at + size, after, strlen(after)) != 0)
        return NULL;
    *number = *at == '?' ? PROFILE_UNKNOWN : strtoul(at, NULL, 10);
    return at + size + strlen(after);
}

/* Returns where the selector ends. */
static const char *read_place(const char *selector, struct profile_frame *frame)
{
    const char *end = selector + strlen(selector), *bracket = strrchr(selector, '(');
    uint32_t number;
    if (!bracket || bracket < selector + strlen(">>x "))
        return end;
    if (read_number(bracket - 1, " (line ", &number, ")") == end)
        *(number == PROFILE_UNKNOWN ? &frame->bytecode_pc : &frame->line) = number;
    else if (read_number(bracket - 1, " (pc ", &number, ")") == end && number != PROFILE_UNKNOWN)
        frame->bytecode_pc = number;
    else
        return end;
    return bracket - 1;
}

enum frame_detail detail_read_name(struct profile_frame *frame, struct buffer *texts)
{
    /* No class has these in its name, and C++ has one of them before any >> but that of a plain operator. */
    static const char not_in_class[] = "()<>:";
    struct profile_frame read = *frame;
    const char *start = read_number(frame->name, "[", &read.block, "] in ") ?: method_of_frame_name(frame->name);
    const char *own_class = start, *class_end = start + strcspn(start, not_in_class), *selector = class_end;
    if (*class_end == '(' && class_end > start) {
        own_class = class_end + 1;
        class_end = own_class + strcspn(own_class, not_in_class);
        selector = *class_end == ')' ? class_end + 1 : "";
    }
    if (class_end == own_class || strncmp(selector, ">>", 2) != 0 || strncmp(start, "operator>>", 10) == 0)
        return 0;
    const char *end = read_place(selector, &read);
    enum frame_detail found =
        (own_class != start ? DETAIL_RECEIVER : 0) | (read.block ? DETAIL_BLOCK : 0) | (*end ? DETAIL_LINE : 0);
    if (!found)
        return 0;

    texts->size = 0;
    buffer_printf(texts, "%s%.*s%.*s", start != frame->name ? BLOCK_PREFIX : "", (int)(class_end - own_class),
                  own_class, (int)(end - selector), selector);
    size_t name_size = texts->size + 1;
    buffer_append(texts, "", 1);
    buffer_append(texts, start, own_class != start ? own_class - 1 - start : 0);
    read.name = texts->data;
    read.receiver_class = own_class != start ? texts->data + name_size : NULL;
    *frame = read;
    return found;
}

bool pattern_matches_frame(const struct pattern *pattern, const struct profile_frame *frame, enum frame_detail shown)
{
    if (!frame->plain_name || !pattern->choices.count)
        return pattern_matches(pattern, frame->name);
    AUTO_BUFFER struct buffer name = {0};
    for (unsigned subset = shown;; subset = (subset - 1) & shown) {
        name.size = 0;
        detail_append_name(&name, frame, subset);
        if (pattern_matches(pattern, name.data))
            return true;
        if (!subset)
            return false;
    }
}
