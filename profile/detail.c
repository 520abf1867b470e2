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
    {"receiver", DETAIL_RECEIVER, true},
    {"block", DETAIL_BLOCK, true},
    {"line", DETAIL_LINE, true},
    {"all", DETAIL_ALL, false},
    {"none", 0, false},
};

#define HOW_TO_ASK "use any of receiver, block and line, with commas, or all or none"

int details_parse(enum frame_detail *details, const char *text, struct error *error)
{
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
            return error_set(error, -EINVAL, "there is no detail '%.60s'; " HOW_TO_ASK, name);
        asked |= words[i].details;
        says_none |= !words[i].details;
    }
    if (asked && says_none)
        return error_set(error, -EINVAL, "the detail 'none' does not go with others");
    if (!asked && !says_none)
        return error_set(error, -EINVAL, "no detail is named; " HOW_TO_ASK);
    *details = asked;
    return 0;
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

static void append_number(struct buffer *name, const char *before, uint32_t number, const char *after)
{
    if (number == PROFILE_UNKNOWN)
        buffer_printf(name, "%s?%s", before, after);
    else
        buffer_printf(name, "%s%u%s", before, number, after);
}

void detail_append_name(struct buffer *name, const struct profile_frame *frame, enum frame_detail details)
{
    const char *rest = frame->name, *selector = frame->kind == FRAME_SMALLTALK ? strstr(rest, ">>") : NULL;
    if (!selector) {
        buffer_append_text(name, rest);
        return;
    }
    if (strncmp(rest, BLOCK_PREFIX, strlen(BLOCK_PREFIX)) == 0) {
        rest += strlen(BLOCK_PREFIX);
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
