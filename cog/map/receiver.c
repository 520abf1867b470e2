#include "cog/map/receiver.h"

#include "cog/layout.h"

/* Instructions go by their numbers in the method, so 0 is none. */
struct search {
    const struct machine_method *method;
    struct state {
        bool loads_receiver, is_held, is_lost;
        u16 next_pending;
    } * states;
    u16 pending;
};

static void reach(struct search *search, u16 number, bool is_lost)
{
    struct state *state = &search->states[number];
    bool *mark = is_lost ? &state->is_lost : &state->is_held;
    if (!number || *mark)
        return;
    *mark = true;
    state->next_pending = search->pending;
    search->pending = number;
}

static void reach_successors(struct search *search, const struct machine_instruction *from, bool is_lost)
{
    reach(search, search->method->numbers[from->target], is_lost);
    if (machine_may_go_on(from))
        reach(search, search->method->numbers[from->end], is_lost);
}

/* Up to each instruction that writes the register. */
static void spread(struct search *search, bool is_lost)
{
    while (search->pending) {
        const struct machine_instruction *at = &search->method->instructions.items[search->pending - 1];
        search->pending = search->states[search->pending].next_pending;
        if (at->receiver == MACHINE_KEEPS_RECEIVER)
            reach_successors(search, at, is_lost);
    }
}

/* A block begins by fetching its receiver: straight from its outer context, or through the first argument's register,
 * where it makes sure that it is no forwarder. */
static void find_load_in_block(struct search *search, const struct machine_section *section)
{
    for (u32 i = section->first_instruction; i < section->first_instruction + section->instruction_count; i++) {
        const struct machine_instruction *at = &search->method->instructions.items[i];
        if (at->flow == MACHINE_RETURNS || at->start == section->body)
            return;
        if (at->receiver == MACHINE_LOADS_CONTEXTS_RECEIVER || at->receiver == MACHINE_COPIES_FIRST_ARGUMENT) {
            search->states[i + 1].loads_receiver = true;
            return;
        }
    }
}

void mark_held_receiver(const struct machine_method *method, bool is_block, u8 *bits)
{
    AUTO_FREE struct state *states = xcalloc(method->instructions.count + 1, sizeof *states);
    struct search search = {method, states, 0};
    ARRAY_FOREACH (section, &method->sections) {
        if (is_block || section != method->sections.items)
            find_load_in_block(&search, section);
        else if (section->start + COG_ABORT_BYTES < section->end)
            reach(&search, method->numbers[section->start + COG_ABORT_BYTES], false);
    }
    ARRAY_FOREACH (at, &method->instructions) {
        struct state *state = &states[method->numbers[at->start]];
        state->loads_receiver |= at->receiver == MACHINE_LOADS_FRAMES_RECEIVER;
        if (state->loads_receiver)
            reach_successors(&search, at, false);
    }
    spread(&search, false);

    /* What was not reached so may be entered from elsewhere, with anything in the register. */
    ARRAY_FOREACH (at, &method->instructions) {
        const struct state *state = &states[method->numbers[at->start]];
        if (!state->loads_receiver &&
            (at->receiver != MACHINE_KEEPS_RECEIVER || (!state->is_held && !at->does_nothing)))
            reach_successors(&search, at, true);
    }
    spread(&search, true);

    ARRAY_FOREACH (at, &method->instructions) {
        const struct state *state = &states[method->numbers[at->start]];
        if (state->is_held && !state->is_lost)
            bits[at->start / 8] |= (u8)(1 << at->start % 8);
    }
}
