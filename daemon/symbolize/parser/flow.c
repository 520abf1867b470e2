/* The code of each bytecode begins with the pointer in one place, its home, and ends by jumping to the next bytecode's
 * with the pointer there again. So copies are followed forwards from each beginning, which gives the instruction that
 * runs, and backwards from each end, which gives the next one once a jump, a send or a return has chosen it. */
#include "daemon/symbolize/parser/flow.h"

#include "cog/layout.h"
#include "daemon/symbolize/parser/instruction.h"
#include "util/array.h"

/* A cell is a register, the global, or a word of the C frame. */
enum {
    NO_CELL = -1,
    GLOBAL_CELL = REG_PC,
    FIRST_FRAME_CELL,
    CELL_COUNT = 64,

    MAX_DISTANCE = 32,
    MAX_SPREAD = 3, /* sends of all lengths share their code */
    MAX_PASSES = 64,
    MAX_FETCH_STEPS = 64,
    NO_NODE = -1,
};

/* The cells that hold some address plus a small distance, which is from `least` to `most`. */
struct copies {
    u64 cells;
    /* Those that came through the global during a call, came from a frame, or were moved back. They prove nothing, but
     * neither do they spoil the copies of a plain send, whose code a failed primitive and `mustBeBoolean` join. */
    u64 unsure;
    s8 least[CELL_COUNT], most[CELL_COUNT];
};

/* An instruction, and what holds before it. */
struct node {
    u32 offset;
    struct instruction instruction;
    int target;
    int to, from; /* cells, if it copies */
    u64 writes;
    bool is_handler, is_dispatch;
    bool is_reached;
    bool is_written_out;   /* since the bytecode began; else the global is stale */
    struct copies running; /* on every path to here */
    struct copies next;    /* on some path from here */
};

struct flow {
    const struct interpreter_code *code;
    ARRAY(struct node) nodes;
    s64 frame_base; /* the distance from the stack pointer to %rbp, or -1 if that is a register like any other */
    int home;
};

#define FOREACH_CELL(cell, set)                                                                                        \
    for (u64 left = (set), cell; left && (cell = __builtin_ctzll(left), 1); left &= left - 1)

static u64 bit(s64 cell)
{
    return cell >= 0 && cell < CELL_COUNT ? 1ULL << cell : 0;
}

static bool decode_all(struct flow *flow)
{
    for (u32 offset = 0; offset < flow->code->size;) {
        struct instruction instruction;
        if (!instruction_decode(flow->code->bytes + offset, flow->code->size - offset, &instruction))
            return false;
        ARRAY_PUSH(&flow->nodes, (struct node){.offset = offset, .instruction = instruction});
        offset += instruction.size;
    }
    return flow->nodes.count > 0;
}

static int compare_offset(const void *offset, const void *node)
{
    u64 wanted = *(const u64 *)offset, found = ((const struct node *)node)->offset;
    return (wanted > found) - (wanted < found);
}

static int node_at(const struct flow *flow, u64 offset)
{
    struct node *node = bsearch(&offset, flow->nodes.items, flow->nodes.count, sizeof *node, compare_offset);
    return node ? (int)(node - flow->nodes.items) : NO_NODE;
}

static bool is_register(struct operand operand, u8 reg)
{
    return operand.kind == OPERAND_REGISTER && operand.reg == reg;
}

static s64 find_frame_base(const struct flow *flow)
{
    s64 base = -1;
    ARRAY_FOREACH (node, &flow->nodes) {
        const struct instruction *instruction = &node->instruction;
        bool is_from_sp = instruction->effect == EFFECT_COPY && is_register(instruction->from, REG_SP);
        if (is_from_sp && is_register(instruction->to, REG_SP))
            return base < 0 ? base : base - instruction->number;
        if (is_from_sp && is_register(instruction->to, REG_FP))
            base = 0;
        else if (instruction->effect == EFFECT_PUSH && base >= 0)
            base += WORD;
    }
    return -1;
}

/* The cell that holds the operand's first byte. */
static int cell_of(const struct flow *flow, const struct node *node, struct operand operand)
{
    if (operand.kind == OPERAND_REGISTER)
        return operand.reg;
    if (operand.kind == OPERAND_BESIDE_PC) {
        u64 address = flow->code->address + node->offset + node->instruction.size + operand.offset;
        return address == flow->code->global ? GLOBAL_CELL : NO_CELL;
    }
    bool is_from_base = operand.reg == REG_FP && flow->frame_base >= 0;
    s64 offset = operand.offset + (is_from_base ? flow->frame_base : 0);
    bool is_in_frame = operand.kind == OPERAND_BESIDE_REGISTER && (is_from_base || operand.reg == REG_SP);
    return is_in_frame && (u64)offset / WORD < CELL_COUNT - FIRST_FRAME_CELL ? FIRST_FRAME_CELL + (int)(offset / WORD)
                                                                             : NO_CELL;
}

/* False if it jumps into the middle of an instruction, so that the decoding cannot be trusted. */
static bool link_node(struct flow *flow, struct node *node)
{
    const struct instruction *instruction = &node->instruction;
    int to = cell_of(flow, node, instruction->to);
    bool copies = instruction->effect == EFFECT_COPY && llabs(instruction->number) <= MAX_DISTANCE;
    node->to = copies ? to : NO_CELL;
    node->from = copies ? cell_of(flow, node, instruction->from) : NO_CELL;
    node->writes = instruction->clobbers | bit(to) * (instruction->is_wide && to >= FIRST_FRAME_CELL ? 3 : 1);
    /* A `switch` adds its table's address to an entry, and a dispatch does not. */
    node->is_dispatch = instruction->effect == EFFECT_INDIRECT_JUMP &&
                        !(instruction->from.kind == OPERAND_REGISTER && node->offset && node[-1].instruction.is_sum &&
                          is_register(node[-1].instruction.to, instruction->from.reg));

    u64 target = (u64)node->offset + instruction->size + instruction->number;
    bool jumps =
        (instruction->effect == EFFECT_JUMP || instruction->effect == EFFECT_BRANCH) && target < flow->code->size;
    node->target = jumps ? node_at(flow, target) : NO_NODE;
    return !jumps || node->target != NO_NODE;
}

static bool link_all(struct flow *flow)
{
    flow->frame_base = find_frame_base(flow);
    ARRAY_FOREACH (node, &flow->nodes) {
        if (!link_node(flow, node))
            return false;
    }
    bool has_handlers = false;
    for (size_t i = 0; i < flow->code->handler_count; i++) {
        u64 offset = flow->code->handlers[i] - flow->code->address;
        if (offset >= flow->code->size)
            continue;
        int index = node_at(flow, offset);
        if (index == NO_NODE)
            return false;
        flow->nodes.items[index].is_handler = has_handlers = true;
    }
    return has_handlers;
}

static struct node *following(const struct flow *flow, struct node *node)
{
    enum effect effect = node->instruction.effect;
    bool ends = effect == EFFECT_JUMP || effect == EFFECT_INDIRECT_JUMP || effect == EFFECT_STOP;
    return ends || node + 1 == flow->nodes.items + flow->nodes.count ? NULL : node + 1;
}

static struct node *target_of(const struct flow *flow, const struct node *node)
{
    return node->target == NO_NODE ? NULL : &flow->nodes.items[node->target];
}

static void put(struct copies *copies, int cell, int least, int most)
{
    if (cell == NO_CELL || least < -MAX_DISTANCE || most > MAX_DISTANCE)
        return;
    copies->cells |= bit(cell);
    copies->least[cell] = (s8)least;
    copies->most[cell] = (s8)most;
}

static void step_forwards(const struct node *node, struct copies *copies)
{
    bool has_source = copies->cells & bit(node->from), is_unsure = copies->unsure & bit(node->from);
    is_unsure |= has_source && node->instruction.number < 0 && copies->least[node->from] + node->instruction.number < 0;
    copies->cells &= ~node->writes;
    copies->unsure &= ~node->writes;
    copies->unsure |= node->instruction.effect == EFFECT_CALL ? bit(GLOBAL_CELL) : is_unsure ? bit(node->to) : 0;
    if (has_source)
        put(copies, node->to, copies->least[node->from] + node->instruction.number,
            copies->most[node->from] + node->instruction.number);
}

/* The cells that point to the byte which `node` loads, at a dispatch that follows straight on. */
static u64 cells_at_dispatch(const struct flow *flow, struct node *node)
{
    struct operand byte = node->instruction.from;
    if (node->instruction.effect != EFFECT_LOAD_BYTE || byte.kind != OPERAND_BESIDE_REGISTER ||
        llabs(byte.offset) > MAX_DISTANCE)
        return 0;
    struct copies copies = {0};
    put(&copies, byte.reg, -byte.offset, -byte.offset);
    for (int steps = 0; node && !node->is_dispatch; node = ++steps < MAX_FETCH_STEPS ? following(flow, node) : NULL)
        step_forwards(node, &copies);
    u64 cells = 0;
    FOREACH_CELL(cell, node ? copies.cells : 0)
    cells |= copies.least[cell] ? 0 : bit((s64)cell);
    return cells;
}

/* Some dispatches have spare copies at hand, but all have the home. */
static bool find_home(struct flow *flow)
{
    u32 votes[CELL_COUNT] = {0}, dispatches = 0;
    ARRAY_FOREACH (node, &flow->nodes) {
        dispatches += node->is_dispatch;
        FOREACH_CELL(cell, cells_at_dispatch(flow, node))
        votes[cell]++;
    }
    for (int cell = 0; cell < CELL_COUNT; cell++)
        flow->home = votes[cell] > votes[flow->home] ? cell : flow->home;
    return 2 * votes[flow->home] > dispatches;
}

/* Returns whether that changed what holds there. */
static bool arrive(struct node *node, const struct copies *copies, bool is_written_out)
{
    if (!node || node->is_handler)
        return false;
    struct copies *known = &node->running;
    if (!node->is_reached) {
        *known = *copies;
        node->is_written_out = is_written_out;
        return node->is_reached = true;
    }
    bool has_changed =
        known->cells & ~copies->cells || known->unsure & ~copies->unsure || (node->is_written_out && !is_written_out);
    node->is_written_out &= is_written_out;
    known->cells &= copies->cells;
    FOREACH_CELL(cell, known->cells & known->unsure & ~copies->unsure)
    put(known, (int)cell, copies->least[cell], copies->most[cell]);
    known->unsure &= copies->unsure;
    FOREACH_CELL(cell, known->cells & ~copies->unsure)
    {
        bool is_less = copies->least[cell]<known->least[cell], is_more = copies->most[cell]> known->most[cell];
        has_changed |= is_less || is_more;
        put(known, (int)cell, (is_less ? copies : known)->least[cell], (is_more ? copies : known)->most[cell]);
        if (known->most[cell] - known->least[cell] > MAX_SPREAD)
            known->cells &= ~bit((s64)cell);
    }
    return has_changed;
}

static bool pass_forwards(struct flow *flow)
{
    bool has_changed = false;
    ARRAY_FOREACH (node, &flow->nodes) {
        if (!node->is_reached)
            continue;
        struct copies copies = node->running;
        step_forwards(node, &copies);
        const struct node *after = following(flow, node);
        if (node->from == NO_CELL && node->instruction.from.kind == OPERAND_BESIDE_REGISTER && after &&
            after->next.cells & bit(node->to)) {
            put(&copies, node->to, 0, 0);
            copies.unsure |= bit(node->to);
        }
        bool is_written_out = node->is_written_out || node->writes & bit(GLOBAL_CELL);
        has_changed |= arrive(following(flow, node), &copies, is_written_out);
        has_changed |= arrive(target_of(flow, node), &copies, is_written_out);
    }
    return has_changed;
}

/* Of the instructions that may come next, the nearest is kept. */
static bool lead_to(struct copies *copies, int cell, int distance)
{
    if (cell == NO_CELL || abs(distance) > MAX_DISTANCE ||
        (copies->cells & bit(cell) && copies->most[cell] >= distance))
        return false;
    put(copies, cell, distance, distance);
    return true;
}

static bool step_backwards(struct node *node, const struct node *after)
{
    bool has_changed = false;
    FOREACH_CELL(cell, after ? after->next.cells : 0)
    {
        if ((int)cell == node->to)
            has_changed |= lead_to(&node->next, node->from, after->next.most[cell] - node->instruction.number);
        else if (!(node->writes & bit((s64)cell)))
            has_changed |= lead_to(&node->next, (int)cell, after->next.most[cell]);
    }
    return has_changed;
}

static bool pass_backwards(struct flow *flow)
{
    bool has_changed = false;
    for (size_t i = flow->nodes.count; i-- > 0;) {
        struct node *node = &flow->nodes.items[i];
        has_changed |= step_backwards(node, following(flow, node));
        has_changed |= step_backwards(node, target_of(flow, node));
    }
    return has_changed;
}

static bool settle(struct flow *flow, bool (*pass)(struct flow *))
{
    for (int passes = 0; passes < MAX_PASSES; passes++) {
        if (!pass(flow))
            return true;
    }
    return false;
}

static bool follow_copies(struct flow *flow)
{
    ARRAY_FOREACH (node, &flow->nodes) {
        node->is_reached = node->is_handler;
        put(&node->running, node->is_handler ? flow->home : NO_CELL, 0, 0);
        put(&node->next, node->is_dispatch ? flow->home : NO_CELL, 0, 0);
    }
    /* `interpret` begins with the global one byte before the first instruction that it is to run. */
    struct copies entry = {0};
    put(&entry, GLOBAL_CELL, -1, -1);
    arrive(flow->nodes.items, &entry, true);
    return settle(flow, pass_backwards) && settle(flow, pass_forwards);
}

/* The best of the cells that can be read there. `previous` is kept where it will do, for fewer ranges. */
static int choose_cell(const struct node *node, u64 cells, int previous)
{
    u64 global = bit(GLOBAL_CELL), frame = ~0ULL << FIRST_FRAME_CELL;
    cells &= node->is_written_out ? ~0ULL : ~global;
    /* Only the global follows a method that a callee moves. A register may have been saved anywhere. */
    if (node->instruction.effect == EFFECT_CALL)
        cells = cells & global ?: cells & frame ?: cells & CALLEE_SAVED_MASK;
    /* A copy that is still in use is the pointer on every path. */
    cells = cells & node->next.cells ?: cells;
    return cells & bit(previous) ? previous : cells ? __builtin_ctzll(cells) : NO_CELL;
}

static struct cog_place place_of(int cell)
{
    if (cell == NO_CELL || cell == GLOBAL_CELL)
        return (struct cog_place){.kind = cell == NO_CELL ? COG_PLACE_UNKNOWN : COG_PLACE_WRITTEN_OUT};
    if (cell < GLOBAL_CELL)
        return (struct cog_place){COG_PLACE_REGISTER, cell, 0};
    return (struct cog_place){COG_PLACE_BESIDE_REGISTER, REG_SP, (s16)((cell - FIRST_FRAME_CELL) * WORD)};
}

/* The cells to read for that pointer. The next instruction counts only once the pointer has left the running one. */
static u64 cells_of(const struct node *node, enum cog_local local)
{
    u64 live = node->next.cells & (node->is_written_out ? ~0ULL : ~bit(GLOBAL_CELL));
    u64 running = node->running.cells & ~node->running.unsure;
    return local == COG_RUNNING_IP ? running : live & running ? 0 : live;
}

static void add_ranges(const struct flow *flow, enum cog_local local, struct cog_build *build)
{
    int cell = NO_CELL, distance = 0;
    ARRAY_FOREACH (node, &flow->nodes) {
        int chosen = choose_cell(node, cells_of(node, local), cell);
        int least = chosen == NO_CELL ? 0 : (local == COG_NEXT_IP ? &node->next : &node->running)->least[chosen];
        if (node->offset && chosen == cell && least == distance)
            continue;
        if (build->fp_range_count == COG_MAX_FP_RANGES) {
            if (node->offset)
                build->fp_ranges[COG_MAX_FP_RANGES - 1].place = place_of(NO_CELL);
            return;
        }
        cell = chosen;
        distance = least;
        build->fp_ranges[build->fp_range_count++] =
            (struct cog_fp_range){.start = node->offset, .local = local, .excess = distance, .place = place_of(cell)};
    }
}

void flow_add_ip_ranges(const struct interpreter_code *code, struct cog_build *build)
{
    struct flow flow = {.code = code};
    if (code->size <= MAX_INTERPRETER_BYTES && decode_all(&flow) && link_all(&flow) && find_home(&flow) &&
        follow_copies(&flow)) {
        add_ranges(&flow, COG_NEXT_IP, build);
        add_ranges(&flow, COG_RUNNING_IP, build);
    }
    ARRAY_FREE(&flow.nodes);
}
