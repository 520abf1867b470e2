#include "daemon/symbolize/source_lines.h"

#include "util/clock.h"

/* After this long, the remaining frames get no lines, and keep only their function names. */
#define TIME_LIMIT_NS (20 * NS_PER_S)

/* The new frames, outermost first, that stand for an old one. */
struct expansion {
    uint32_t count, frames[MAX_INLINE_DEPTH];
};

static uint32_t ask(int *parser, u64 address, struct source_reply *reply)
{
    u32 beats = 0;
    ssize_t size = *parser >= 0 ? parser_ask(*parser, PARSER_SOURCE, address, reply, sizeof *reply, &beats) : -1;
    if (size >= (ssize_t)offsetof(struct source_reply, frames) && reply->count <= MAX_INLINE_DEPTH &&
        (size_t)size == offsetof(struct source_reply, frames) + reply->count * sizeof *reply->frames)
        return reply->count;
    close_at_scope_end(parser);
    *parser = -1;
    return 0;
}

static void expand(struct profile *to, struct profile_frame frame, int *parser, struct expansion *expansion)
{
    struct source_reply reply;
    uint32_t count = ask(parser, frame.address, &reply);
    /* Dropping the address merges the frames of one line, which leaves far fewer. */
    frame.address = 0;
    if (count == 0)
        expansion->frames[expansion->count++] = profile_frame_id(to, &frame);
    for (uint32_t i = 0; i < count; i++) {
        struct source_frame *source = &reply.frames[i];
        source->name[sizeof source->name - 1] = source->file[sizeof source->file - 1] = '\0';
        frame.inlined = i > 0;
        frame.name = frame.inlined ? source->name : frame.name;
        frame.file = source->file[0] ? source->file : NULL;
        frame.line = source->line;
        expansion->frames[expansion->count++] = profile_frame_id(to, &frame);
    }
}

/* One file at a time, so that one parser runs at a time. */
static void expand_all(struct profile *to, const struct profile *from, struct binary *const *binaries,
                       struct expansion *expansions)
{
    uint64_t deadline_ns = monotonic_ns() + TIME_LIMIT_NS;
    const struct account *stalling = NULL; /* a user whose mount is stuck would take that long for each file */
    for (size_t first = 0; first < from->frames.count; first++) {
        const struct binary *binary = binaries[first];
        if (expansions[first].count)
            continue;
        bool has_lines = binary && binary->has_dwarf && !(stalling && binary->descriptors.account == stalling);
        uint64_t start_ns = monotonic_ns();
        AUTO_CLOSE int parser = has_lines ? spawner_start_parser(binary->spawner, binary_files(binary)) : -1;
        for (size_t i = first; i < from->frames.count; i++) {
            int none = -1;
            if (binaries[i] == binary)
                expand(to, from->frames.items[i], monotonic_ns() < deadline_ns ? &parser : &none, &expansions[i]);
        }
        if (has_lines && parser < 0 && monotonic_ns() - start_ns >= PARSER_TIME_LIMIT_S * NS_PER_S)
            stalling = binary->descriptors.account;
    }
}

void source_lines_add(struct profile *profile, struct binary *const *binaries)
{
    struct profile old = profile_take_stacks(profile);
    AUTO_FREE struct expansion *expansions = xcalloc(old.frames.count, sizeof *expansions);
    expand_all(profile, &old, binaries, expansions);

    AUTO_FREE uint32_t *stacks = xcalloc(old.stacks.count, sizeof *stacks);
    for (size_t id = 1; id < old.stacks.count; id++) {
        const struct profile_stack *stack = &old.stacks.items[id];
        stacks[id] = stacks[stack->parent];
        for (uint32_t i = 0; i < expansions[stack->frame].count; i++)
            stacks[id] = profile_stack_id(profile, stacks[id], expansions[stack->frame].frames[i]);
    }
    ARRAY_FOREACH (sample, &profile->samples)
        sample->stack = stacks[sample->stack];
    ARRAY_FREE(&old.frames);
    ARRAY_FREE(&old.stacks);
}
