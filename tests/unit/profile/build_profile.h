/* Makes small profiles from folded text, and writes them to strings. */
#pragma once

#include "profile/format.h"
#include "tests/unit/unit.h"

/* Frames are separated by '|'. A first letter and a colon give a kind: "k:" kernel, "v:" VM, "g:" GC, "l:" library. */
static inline uint32_t stack_of(struct profile *profile, const char *frames)
{
    AUTO_FREE char *copy = xstrdup(frames);
    uint32_t stack = PROFILE_EMPTY_STACK;
    char *rest = NULL;
    for (char *name = strtok_r(copy, "|", &rest); name; name = strtok_r(NULL, "|", &rest)) {
        struct profile_frame frame = {.name = name};
        if (name[1] == ':') {
            static const char letters[] = "svglk"; /* in the order of enum frame_kind */
            frame.kind = strchr(letters, name[0]) - letters;
            frame.name += 2;
        }
        stack = profile_stack_id(profile, stack, profile_frame_id(profile, &frame));
    }
    return stack;
}

static inline void add_stack(struct profile *profile, const char *frames, uint64_t weight)
{
    profile_add_sample(profile, &(struct profile_sample){.stack = stack_of(profile, frames), .weight = weight});
}

static inline char *written(const struct profile *profile, const char *format, struct format_options options)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    assert_int_equal(format_write(format_by_name(format, NULL), profile, &options, out, NULL), 0);
    fclose(out);
    return text;
}
