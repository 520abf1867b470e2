#include "cog/source/readings.h"

#include "cog/source/syntax.h"

enum {
    MAX_WORK = 500 * 1000
};

static bool is_ascii(const char *text)
{
    while (*text && (u8)*text < 0x80)
        text++;
    return !*text;
}

struct cog_readings cog_search_start(struct cog_search *search, struct cog_outline *outline, const char *selector)
{
    *search = (struct cog_search){.outline = outline, .has_wide_selector = !is_ascii(selector)};
    ARRAY_PUSH(&search->steps, (struct cog_step){0});
    return (struct cog_readings){.count = 1};
}

bool cog_search_may_go_on(struct cog_search *search)
{
    return ++search->work <= MAX_WORK;
}

static struct cog_entry *landmark_at(const struct cog_search *search, u32 index)
{
    return &search->outline->entries.items[search->outline->landmarks.items[index]];
}

static bool sends(const struct cog_search *search, const struct cog_instruction *send, const char *selector)
{
    if (send->symbol)
        return cog_is_same_selector(send->symbol, selector);
    /* The copy has only the Symbols of the same class as the method's own selector. */
    return search->has_wide_selector || !is_ascii(selector);
}

static bool starts_at(struct cog_search *search, struct cog_readings head, u32 taken)
{
    for (u32 i = head.first; i < head.first + head.count && cog_search_may_go_on(search); i++) {
        if (search->steps.items[i].taken == taken)
            return true;
    }
    return false;
}

static bool fits(struct cog_search *search, const struct cog_entry *entry, const struct cog_expectation *next)
{
    const struct cog_instruction *instruction = &entry->instruction;
    if (entry->landmark != next->landmark)
        return false;
    switch (entry->landmark) {
    case COG_LANDMARK_SEND:
        return instruction->argument_count == next->argument_count && sends(search, instruction, next->selector);
    case COG_LANDMARK_BRANCH:
        return !next->jump || instruction->operation == next->jump;
    case COG_LANDMARK_STORE:
        return !next->stores_nil ||
               (entry > search->outline->entries.items && entry[-1].instruction.operand == COG_NIL_VALUE);
    case COG_LANDMARK_LOOP:
        return starts_at(search, *next->loop_head, search->outline->entries.items[entry->target].landmarks_before);
    default:
        return true;
    }
}

static struct cog_readings steps_since(const struct cog_search *search, u32 first, bool is_unreached)
{
    return (struct cog_readings){first, search->steps.count - first, is_unreached};
}

struct cog_readings cog_expect(struct cog_search *search, struct cog_readings readings, struct cog_expectation next)
{
    u32 first = search->steps.count;
    for (u32 i = readings.first; i < readings.first + readings.count && cog_search_may_go_on(search); i++) {
        u32 taken = search->steps.items[i].taken;
        if (taken < search->outline->landmarks.count && fits(search, landmark_at(search, taken), &next))
            ARRAY_PUSH(&search->steps, (struct cog_step){taken + 1, i, i, next.line, next.block_node, false});
    }
    struct cog_readings after = steps_since(search, first, readings.is_unreached);
    return readings.is_unreached && next.landmark != COG_LANDMARK_END ? cog_either(search, readings, after) : after;
}

static u32 least_taken(const struct cog_search *search, struct cog_readings readings)
{
    return readings.count ? search->steps.items[readings.first].taken : UINT32_MAX;
}

static u32 take_first(struct cog_readings *readings)
{
    readings->count--;
    return readings->first++;
}

struct cog_readings cog_either(struct cog_search *search, struct cog_readings some, struct cog_readings others)
{
    if (!some.count || !others.count)
        return some.count ? some : others;
    u32 first = search->steps.count;
    while ((some.count || others.count) && cog_search_may_go_on(search)) {
        u32 of_some = least_taken(search, some), of_others = least_taken(search, others);
        u32 previous = take_first(of_some <= of_others ? &some : &others);
        u32 joined = of_some == of_others ? take_first(&others) : previous;
        ARRAY_PUSH(&search->steps,
                   (struct cog_step){search->steps.items[previous].taken, previous, joined, 0, 0, false});
    }
    return steps_since(search, first, some.is_unreached || others.is_unreached);
}

/* `verdict` is 0 before the first opinion. */
static void agree(u32 *verdict, u32 opinion)
{
    *verdict = !*verdict || *verdict == opinion ? opinion : COG_UNKNOWN;
}

/* A block's number is the rank of its node. One block in doubt puts the ranks of all in doubt. */
static void number_blocks(const u32 *nodes, u32 count, struct cog_listing *listing)
{
    for (u32 i = 0; i < count; i++) {
        u32 number = 1;
        for (u32 other = 0; other < count && number != COG_UNKNOWN; other++)
            number = nodes[other] == COG_UNKNOWN ? COG_UNKNOWN : number + (nodes[other] < nodes[i]);
        ARRAY_PUSH(&listing->block_numbers, number);
    }
}

static void settle(struct cog_search *search, u32 last, struct cog_listing *listing)
{
    struct cog_step *steps = search->steps.items;
    AUTO_FREE u32 *block_nodes = xcalloc(search->outline->block_count + 1, sizeof *block_nodes);
    steps[last].is_in_whole_reading = true;
    for (struct cog_step *step = steps + last; step > steps; step--) {
        if (!step->is_in_whole_reading)
            continue;
        steps[step->previous].is_in_whole_reading = steps[step->joined].is_in_whole_reading = true;
        if (step->taken == steps[step->previous].taken)
            continue;
        struct cog_entry *entry = landmark_at(search, step->taken - 1);
        agree(&entry->line, step->line);
        if (entry->made_block)
            agree(&block_nodes[entry->made_block], step->block_node);
    }
    ARRAY_FOREACH (entry, &search->outline->entries)
        entry->line = entry->line == COG_UNKNOWN ? 0 : entry->line;
    number_blocks(block_nodes + 1, search->outline->block_count, listing);
}

enum cog_listing_fault cog_search_finish(struct cog_search *search, struct cog_readings whole,
                                         struct cog_listing *listing)
{
    enum cog_listing_fault fault = COG_LISTED;
    u32 last = whole.first + whole.count - 1;
    if (!cog_search_may_go_on(search))
        fault = COG_TEXT_IS_TOO_LARGE;
    else if (!whole.count || search->steps.items[last].taken != search->outline->landmarks.count)
        fault = COG_TEXT_DOES_NOT_MATCH;
    else
        settle(search, last, listing);
    ARRAY_FREE(&search->steps);
    return fault;
}
