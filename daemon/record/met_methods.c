#include "daemon/record/met_methods.h"

/* All of it is held. */
struct met_method {
    struct vm_sources *sources;
    const struct cog_code *code;
    struct method_source *source;
    u64 shown_id; /* 0 until a frame of it has been placed */
};

static u64 next_key(u64 key)
{
    return key + 1 ?: 1;
}

u64 met_methods_add(struct met_methods *methods, struct vm_sources *sources, const struct cog_code *code)
{
    u64 key = code->id;
    for (const struct met_method *met; (met = map_get_pointer(&methods->by_key, key)); key = next_key(key)) {
        if (met->sources == sources && met->code->id == code->id)
            return key;
    }
    struct met_method met = {vm_sources_hold(sources), cog_code_hold(code), sources_want(sources, code), 0};
    map_put_pointer(&methods->by_key, key, xmemdup(&met, sizeof met));
    methods->bytes += allocation_bytes(sizeof met) + 4 * sizeof(struct map_entry) + cog_code_bytes(code);
    return key;
}

struct method_source *met_methods_find(const struct met_methods *methods, u64 key)
{
    const struct met_method *met = map_get_pointer(&methods->by_key, key);
    return met ? met->source : NULL;
}

static bool was_read(const struct method_source *source)
{
    const struct cog_listing *listing = method_source_listing(source);
    return listing && listing->fault != COG_TEXT_WAS_NOT_READ;
}

/* What kept a text from being read early in a recording may have passed, so each that is lacking is wanted again. */
static void await_texts(struct met_methods *methods, u64 deadline_ns)
{
    ARRAY(struct method_source *) wanted = {0};
    MAP_FOREACH (entry, &methods->by_key) {
        const struct met_method *met = entry->pointer;
        const struct cog_listing *listing = method_source_listing(met->source);
        bool is_final = met->source && (!listing || listing->text);
        ARRAY_PUSH(&wanted, is_final ? method_source_hold(met->source) : sources_want(met->sources, met->code));
    }
    sources_await(wanted.items, wanted.count, deadline_ns);
    struct method_source **latest = wanted.items;
    MAP_FOREACH (entry, &methods->by_key) {
        struct met_method *met = entry->pointer;
        struct method_source *better = was_read(*latest) ? *latest : was_read(met->source) ? met->source : NULL;
        method_source_hold(better);
        method_source_release(met->source);
        method_source_release(*latest++);
        met->source = better;
    }
    ARRAY_FREE(&wanted);
}

static bool are_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* The same method in several VMs is one in the profile, if it has the same text or lacks it for the same reason. */
static u64 shown_id_of(const struct met_method *met, const struct profile *profile)
{
    const struct cog_listing *listing = method_source_listing(met->source);
    const char *reason = cog_listing_reason(listing ? listing->fault : COG_TEXT_WAS_NOT_READ);
    u64 id = met->code->id;
    for (const struct profile_source *taken; (taken = profile_find_source(profile, id)); id = next_key(id)) {
        if (are_equal(taken->text, listing ? listing->text : NULL) && are_equal(taken->reason, reason))
            break;
    }
    return id;
}

static uint32_t place(const struct met_methods *methods, struct profile *profile, struct profile_frame frame)
{
    struct met_method *met = map_get_pointer(&methods->by_key, frame.method);
    if (met)
        frame.method = met->shown_id = met->shown_id ?: shown_id_of(met, profile);
    listing_place_frame(met ? method_source_listing(met->source) : NULL, &frame,
                        profile->details & DETAIL_LINE ? profile : NULL);
    return profile_frame_id(profile, &frame);
}

void met_methods_place(struct met_methods *methods, struct profile *profile, u64 deadline_ns)
{
    if (!methods->by_key.count)
        return;
    await_texts(methods, deadline_ns);
    struct profile old = profile_take_stacks(profile);
    AUTO_FREE uint32_t *frames = xcalloc(old.frames.count, sizeof *frames);
    for (size_t id = 0; id < old.frames.count; id++)
        frames[id] = place(methods, profile, old.frames.items[id]);
    AUTO_FREE uint32_t *stacks = xcalloc(old.stacks.count, sizeof *stacks);
    for (size_t id = 1; id < old.stacks.count; id++)
        stacks[id] = profile_stack_id(profile, stacks[old.stacks.items[id].parent], frames[old.stacks.items[id].frame]);
    ARRAY_FOREACH (sample, &profile->samples)
        sample->stack = stacks[sample->stack];
    ARRAY_FREE(&old.frames);
    ARRAY_FREE(&old.stacks);
}

void met_methods_clear(struct met_methods *methods)
{
    MAP_FOREACH (entry, &methods->by_key) {
        struct met_method *met = entry->pointer;
        method_source_release(met->source);
        cog_code_release(met->code);
        vm_sources_release(met->sources);
        free(met);
    }
    map_free(&methods->by_key);
    methods->bytes = 0;
}
