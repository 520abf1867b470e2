#include "daemon/store/detail_model.h"

#include "util/array.h"

enum {
    MAX_CHOICES = 64, /* a bit for each must fit a word */
    NO_CHOICE = MAX_CHOICES,
    MAX_USES = 1 << 14,
    HUNCH_BITS = 12,
    HUNCH_SIZE = 3,
    MAX_HUNCH_USES = 255,
    CONTEXTS = 2,
    GRADES = 8,
    /* A reader makes a frame of each value that was spelled, so a segment must end before they are too many. */
    SPELLED_BYTES = 32,
};

struct choice {
    uint64_t value;
    uint32_t uses;
};

/* The values that one frame has had. Each keeps its place. */
struct choices {
    union {
        uint64_t only;
        struct choice *all; /* once there are several */
    };
    uint32_t count, uses;
};

/* The choices that were made in one context, the commonest first. Contexts that collide push each other out, which
 * costs only bits. */
struct hunch {
    uint16_t check;
    uint8_t places[HUNCH_SIZE], uses[HUNCH_SIZE];
};

struct predictor {
    ARRAY(struct choices) by_frame;
    struct odds is_only[2 * GRADES];
    struct odds is_hunch[CONTEXTS][HUNCH_SIZE][GRADES][GRADES];
    struct odds is_known[2][GRADES][GRADES];
};

struct detail_model {
    struct predictor faces, spots;
    struct hunch hunches[1 << HUNCH_BITS];
    size_t spelled_count;
    uint32_t highest_receiver, highest_method;
    struct odds has_receiver[2], has_callers_receiver, has_usual_method[2];
    struct number_odds changed, receiver, block, method, pc[2];
};

/* One value on its way through the model. */
struct guess {
    struct predictor *predictor;
    struct choices *choices;
    uint64_t contexts[CONTEXTS]; /* the more telling first */
    uint64_t value;
    uint32_t place; /* among the choices */
    uint64_t ruled_out;
    struct hunch *hunches[CONTEXTS]; /* those that were asked */
};

struct detail_model *detail_model_new(void)
{
    return xcalloc(1, sizeof(struct detail_model));
}

static void free_predictor(struct predictor *predictor)
{
    ARRAY_FOREACH (choices, &predictor->by_frame) {
        if (choices->count > 1)
            free(choices->all);
    }
    ARRAY_FREE(&predictor->by_frame);
}

void detail_model_free(struct detail_model *model)
{
    if (!model)
        return;
    free_predictor(&model->faces);
    free_predictor(&model->spots);
    free(model);
}

size_t detail_model_memory(const struct detail_model *model)
{
    return sizeof *model + 2 * model->faces.by_frame.count * sizeof(struct choices) +
           model->spelled_count * SPELLED_BYTES;
}

static uint32_t grade(uint32_t uses, uint32_t grades)
{
    uint32_t length = uses ? 32 - __builtin_clz(uses) : 0;
    return length < grades ? length : grades - 1;
}

static uint64_t mix(uint64_t context, uint64_t word)
{
    return ((context ^ context >> 32) + word) * 0x9E3779B97F4A7C15;
}

static struct hunch *place_of_hunch(struct detail_model *model, uint64_t context)
{
    return &model->hunches[context >> (64 - HUNCH_BITS)];
}

static struct hunch *find_hunch(struct detail_model *model, uint64_t context)
{
    struct hunch *hunch = place_of_hunch(model, context);
    if (hunch->check != (uint16_t)(context >> 32))
        *hunch = (struct hunch){.check = context >> 32};
    return hunch;
}

static bool code_hunch(struct bit_coder *coder, struct guess *guess, int context)
{
    const struct hunch *hunch = guess->hunches[context];
    uint32_t all_uses = hunch->uses[0] + hunch->uses[1] + hunch->uses[2];
    for (int i = 0; i < HUNCH_SIZE && hunch->uses[i]; i++) {
        uint32_t place = hunch->places[i], uses = hunch->uses[i];
        all_uses -= uses;
        if (place >= guess->choices->count || guess->ruled_out >> place & 1)
            continue;
        struct odds *odds = &guess->predictor->is_hunch[context][i][grade(uses, GRADES)][grade(all_uses, GRADES)];
        if (code_bit(coder, odds, guess->choices->all[place].value == guess->value)) {
            guess->place = place;
            return true;
        }
        guess->ruled_out |= 1ULL << place;
    }
    return false;
}

static void learn_hunch(struct hunch *hunch, uint32_t place)
{
    int i = 0;
    while (i < HUNCH_SIZE - 1 && hunch->uses[i] && hunch->places[i] != place)
        i++;
    uint32_t uses = hunch->places[i] == place ? hunch->uses[i] + 1 : 1;
    for (; i > 0 && hunch->uses[i - 1] <= uses; i--) {
        hunch->places[i] = hunch->places[i - 1];
        hunch->uses[i] = hunch->uses[i - 1];
    }
    hunch->places[i] = place;
    hunch->uses[i] = uses;
    for (i = 0; uses == MAX_HUNCH_USES && i < HUNCH_SIZE; i++)
        hunch->uses[i] /= 2;
}

/* Among the choices that are not ruled out, by halving, and in proportion to their uses. */
static bool code_any_choice(struct bit_coder *coder, struct guess *guess)
{
    const struct choices *choices = guess->choices;
    uint32_t before[MAX_CHOICES + 1], place = NO_CHOICE, singles = 0;
    before[0] = 0;
    for (uint32_t i = 0; i < choices->count; i++) {
        before[i + 1] = before[i] + (guess->ruled_out >> i & 1 ? 0 : choices->all[i].uses);
        singles += choices->all[i].uses == 1;
        place = choices->all[i].value == guess->value ? i : place;
    }
    uint32_t low = 0, high = choices->count;
    struct odds *odds =
        &guess->predictor->is_known[guess->ruled_out != 0][grade(before[high], GRADES)][grade(singles, GRADES)];
    if (!before[high] || !code_bit(coder, odds, place != NO_CHOICE))
        return false;
    while (high - low > 1) {
        uint32_t middle = (low + high) / 2, lower = before[middle] - before[low], both = before[high] - before[low];
        bool is_lower = lower == both || (lower && code_bit_with(coder, (lower << 16) / both, place < middle));
        *(is_lower ? &high : &low) = middle;
    }
    guess->place = low;
    return true;
}

/* Returns false if the value is new to the frame, and must be spelled. */
static bool code_choice(struct detail_model *model, struct bit_coder *coder, struct guess *guess)
{
    struct choices *choices = guess->choices;
    if (choices->count < 2) {
        struct odds *odds = &guess->predictor->is_only[grade(choices->uses, 2 * GRADES)];
        if (!choices->count || !code_bit(coder, odds, choices->only == guess->value))
            return false;
        guess->value = choices->only;
        choices->uses += choices->uses < MAX_USES;
        return true;
    }
    bool is_found = false;
    for (int context = 0; context < CONTEXTS && !is_found; context++) {
        guess->hunches[context] = find_hunch(model, guess->contexts[context]);
        is_found = code_hunch(coder, guess, context);
    }
    if (!is_found && !code_any_choice(coder, guess))
        return false;
    guess->value = choices->all[guess->place].value;
    /* A choice that a hunch foresaw says little about the contexts that have none. */
    if (!is_found && ++choices->all[guess->place].uses > MAX_USES / MAX_CHOICES) {
        for (uint32_t i = 0; i < choices->count; i++)
            choices->all[i].uses -= choices->all[i].uses / 2;
    }
    for (int context = 0; context < CONTEXTS && guess->hunches[context]; context++)
        learn_hunch(guess->hunches[context], guess->place);
    return true;
}

static void add_choice(struct detail_model *model, const struct guess *guess, uint64_t value)
{
    struct choices *choices = guess->choices;
    model->spelled_count++;
    if (!choices->count) {
        *choices = (struct choices){.only = value, .count = 1, .uses = 1};
        return;
    }
    if (choices->count == 1) {
        struct choice first = {choices->only, grade(choices->uses, GRADES)};
        choices->all = xmemdup(&first, sizeof first);
    }
    uint32_t place = choices->count;
    if (place < MAX_CHOICES)
        choices->all = xreallocarray(choices->all, ++choices->count, sizeof *choices->all);
    else
        place = model->spelled_count % MAX_CHOICES;
    choices->all[place] = (struct choice){value, 1};
    for (int context = 0; context < CONTEXTS; context++)
        learn_hunch(find_hunch(model, guess->contexts[context]), place);
}

static uint64_t latest_choice(const struct choices *choices)
{
    return choices->count > 1 ? choices->all[choices->count - 1].value : choices->only;
}

/* Ids are given out in order, so a new one is next to the highest. */
static uint32_t spell_id(struct bit_coder *coder, struct number_odds *odds, uint32_t *highest, uint32_t id)
{
    id = code_difference(coder, odds, id, *highest + 1) & MAX_DETAIL_ID;
    *highest = id > *highest ? id : *highest;
    return id;
}

static uint32_t spell_method(struct detail_model *model, struct bit_coder *coder, uint32_t usual, uint32_t method)
{
    if (code_bit(coder, &model->has_usual_method[usual != 0], method == usual))
        return usual;
    return spell_id(coder, &model->method, &model->highest_method, method);
}

static struct face face_of(uint64_t word)
{
    return (struct face){.receiver = word >> 40, .block = word & 0xFFFF, .method = word >> 16 & MAX_DETAIL_ID};
}

static struct face spell_face(struct detail_model *model, struct bit_coder *coder, const struct choices *choices,
                              uint32_t callers_receiver, struct face face)
{
    struct face latest = face_of(latest_choice(choices));
    if (!code_bit(coder, &model->has_receiver[choices->count > 0], face.receiver != 0))
        face.receiver = 0;
    else if (callers_receiver && code_bit(coder, &model->has_callers_receiver, face.receiver == callers_receiver))
        face.receiver = callers_receiver;
    else
        face.receiver = spell_id(coder, &model->receiver, &model->highest_receiver, face.receiver);
    face.block = code_number(coder, &model->block, face.block) & 0xFFFF;
    face.method = face.block ? spell_method(model, coder, latest.method, face.method) : 0;
    return face;
}

static uint32_t frame_after(const struct detailed_stack *stack, uint32_t level)
{
    return level + 1 < stack->depth ? stack->levels[level + 1].frame : 0;
}

static const struct detailed_level *caller_of(const struct detailed_stack *stack, uint32_t level)
{
    static const struct detailed_level no_caller;
    return level ? &stack->levels[level - 1] : &no_caller;
}

static struct guess guess_face(struct detail_model *model, const struct detailed_stack *stack, uint32_t level)
{
    const struct detailed_level *at = &stack->levels[level], *caller = caller_of(stack, level);
    uint64_t called = mix(mix(at->frame, (uint64_t)caller->frame << 32), face_word(caller->face));
    return (struct guess){
        .predictor = &model->faces,
        .choices = &model->faces.by_frame.items[at->frame],
        .contexts = {mix(called, frame_after(stack, level)), called},
        .value = face_word(at->face),
    };
}

/* Only a writer knows the faces beforehand. */
static void prefetch_faces(struct detail_model *model, const struct detailed_stack *stack)
{
    for (uint32_t level = stack->same; level < stack->depth; level++) {
        const struct detailed_level *at = &stack->levels[level];
        if (model->faces.by_frame.items[at->frame].count < 2 || at->frame == caller_of(stack, level)->frame)
            continue;
        struct guess guess = guess_face(model, stack, level);
        __builtin_prefetch(guess.choices->all);
        __builtin_prefetch(place_of_hunch(model, guess.contexts[0]));
    }
}

static void code_face(struct detail_model *model, struct bit_coder *coder, struct detailed_stack *stack, uint32_t level)
{
    struct detailed_level *at = &stack->levels[level];
    struct guess guess = guess_face(model, stack, level);
    if (code_choice(model, coder, &guess)) {
        at->face = face_of(guess.value);
    } else {
        at->face = spell_face(model, coder, guess.choices, caller_of(stack, level)->face.receiver, at->face);
        add_choice(model, &guess, face_word(at->face));
    }
}

static void code_spot(struct detail_model *model, struct bit_coder *coder, struct detailed_stack *stack, uint32_t level)
{
    const struct detailed_level *at = &stack->levels[level];
    uint64_t calling = mix(mix(~(uint64_t)at->frame, (uint64_t)frame_after(stack, level) << 32), at->face.block);
    struct guess guess = {
        .predictor = &model->spots,
        .choices = &model->spots.by_frame.items[at->frame],
        .contexts = {mix(calling, level ? at[-1].frame : 0), calling},
        .value = spot_word(stack->spot),
    };
    struct spot *spot = &stack->spot;
    if (code_choice(model, coder, &guess)) {
        *spot = (struct spot){guess.value >> 32, guess.value};
        return;
    }
    uint64_t latest = latest_choice(guess.choices);
    spot->method = spell_method(model, coder, at->face.method ?: latest >> 32, spot->method);
    spot->pc =
        latest ? code_difference(coder, &model->pc[1], spot->pc, latest) : code_number(coder, &model->pc[0], spot->pc);
    add_choice(model, &guess, spot_word(*spot));
}

void detail_model_code(struct detail_model *model, struct bit_coder *coder, struct detailed_stack *stack,
                       uint32_t frame_count)
{
    while (model->faces.by_frame.count < frame_count) {
        ARRAY_PUSH(&model->faces.by_frame, (struct choices){0});
        ARRAY_PUSH(&model->spots.by_frame, (struct choices){0});
    }
    uint32_t changed = code_number(coder, &model->changed, stack->shared - stack->same);
    stack->same = changed < stack->shared ? stack->shared - changed : 0;
    for (uint32_t level = stack->same; level < stack->depth; level++)
        __builtin_prefetch(&model->faces.by_frame.items[stack->levels[level].frame]);
    if (coder->out)
        prefetch_faces(model, stack);
    for (uint32_t level = stack->same; level < stack->depth; level++) {
        if (stack->levels[level].is_smalltalk)
            code_face(model, coder, stack, level);
    }
    uint32_t innermost = detailed_stack_innermost(stack);
    if (innermost < stack->depth)
        code_spot(model, coder, stack, innermost);
}
