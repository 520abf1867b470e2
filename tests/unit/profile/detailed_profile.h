/* A small profile with every kind of detail. */
#pragma once

#include "profile/detail.h"
#include "tests/unit/profile/build_profile.h"

#define RUN_TEXT "run\n\t\"</script> \\ é\"\n\tlist do: [:e | e area].\n\t^self run"
#define OLD_RUN_TEXT "run\n\n\t^self area"
#define NO_SOURCE "it has no source"

enum {
    RUN = 1,
    RUN_AGAIN, /* the same text, as in another VM */
    OLD_RUN,
    AREA,
    DIVIDE,
};

struct call {
    const char *name; /* with its details; the frame is native if it begins in lower case */
    uint64_t method;
};

/* `calls` ends with a zeroed one. */
static inline void add_calls(struct profile *profile, uint64_t weight, const struct call *calls)
{
    uint32_t stack = PROFILE_EMPTY_STACK;
    AUTO_BUFFER struct buffer texts = {0};
    for (; calls->name; calls++) {
        struct profile_frame frame = {.name = calls->name, .method = calls->method};
        frame.kind = *frame.name >= 'a' ? FRAME_VM : FRAME_SMALLTALK;
        detail_read_name(&frame, &texts);
        stack = profile_stack_id(profile, stack, profile_frame_id(profile, &frame));
    }
    profile_add_sample(profile, &(struct profile_sample){.stack = stack, .weight = weight});
}

#define ADD_CALLS(profile, weight, ...) add_calls(profile, weight, (const struct call[]){__VA_ARGS__, {0}})

static inline struct profile *detailed_profile(void)
{
    struct profile *profile = profile_new(PROFILE_CPU, 100);
    profile->details = DETAIL_ALL;
    profile_add_source(profile, &(struct profile_source){RUN, .text = RUN_TEXT});
    profile_add_source(profile, &(struct profile_source){RUN_AGAIN, .text = RUN_TEXT});
    profile_add_source(profile, &(struct profile_source){OLD_RUN, .text = OLD_RUN_TEXT});
    profile_add_source(profile, &(struct profile_source){AREA, .reason = NO_SOURCE});
    profile_add_source(profile, &(struct profile_source){DIVIDE, .text = "/ other\n\t^secret"});
    const struct call home = {"Report>>run (line 3)", RUN}, block = {"[1] in Report>>run (line 3)", RUN};
    ADD_CALLS(profile, 40, home, block, {"Big(Shape)>>area (pc 87)", AREA});
    ADD_CALLS(profile, 20, home, block, {"Shape>>area (pc 87)", AREA}, {"primitiveAdd", 0});
    ADD_CALLS(profile, 16, home, block);
    ADD_CALLS(profile, 10, {"Report>>run (line 4)", RUN}, {"Report>>run (line 4)", RUN}, home);
    ADD_CALLS(profile, 8, {"Report>>run (line 3)", RUN_AGAIN});
    ADD_CALLS(profile, 3, {"Report>>run (line 3)", OLD_RUN});
    ADD_CALLS(profile, 2, {"[?] in ?(Report)>>run (line ?)", 0});
    ADD_CALLS(profile, 1, {"Number>>/ (line 2)", DIVIDE});
    return profile;
}
