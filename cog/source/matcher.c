#include "cog/source/matcher.h"

#include "cog/source/readings.h"

typedef struct cog_readings readings;
typedef const struct cog_node *node;

struct loop {
    u32 line;
    readings head;
};

struct matcher {
    struct cog_search search;
    enum cog_source_dialect dialect;
    const struct cog_syntax *syntax;
    struct loop loop; /* the innermost inlined one */
    u32 depth;
    bool is_too_deep;
};

/* A send, with the readings before it and after its receiver. */
struct message {
    node receiver, first, last; /* the arguments */
    u32 line;
    readings before, received;
};

static const readings NONE;

static readings match(struct matcher *matcher, readings before, node expression);

static node node_at(const struct matcher *matcher, u32 index)
{
    return index ? &matcher->syntax->nodes.items[index] : NULL;
}

static const char *selector_of(const struct matcher *matcher, node send)
{
    return send->kind == COG_NODE_SEND ? matcher->syntax->selectors.data + send->selector : "";
}

static readings either(struct matcher *matcher, readings some, readings others)
{
    return cog_either(&matcher->search, some, others);
}

#define EXPECT(matcher, before, ...) cog_expect(&(matcher)->search, before, (struct cog_expectation){__VA_ARGS__})

static readings expect(struct matcher *matcher, readings before, enum cog_landmark landmark, u32 line)
{
    return EXPECT(matcher, before, .landmark = landmark, .line = line);
}

static readings allow(struct matcher *matcher, readings before, enum cog_landmark landmark, u32 line)
{
    return either(matcher, before, expect(matcher, before, landmark, line));
}

static readings expect_send(struct matcher *matcher, readings before, const char *selector, u32 count, u32 line)
{
    return EXPECT(matcher, before, COG_LANDMARK_SEND, line, .selector = selector, .argument_count = count);
}

/* Control gets to `after` in some way that the text just before it does not show. */
static readings reached_if(readings after, bool is_reached)
{
    after.is_unreached = !is_reached;
    return after;
}

static readings match_statements(struct matcher *matcher, readings before, node block)
{
    for (node statement = node_at(matcher, block->first_child); statement && before.count;
         statement = node_at(matcher, statement->next)) {
        readings after = match(matcher, before, statement);
        /* Pharo drops a constant block that nothing uses. */
        before = statement->kind == COG_NODE_BLOCK ? either(matcher, before, after) : after;
    }
    return before;
}

/* The statements of a block or a method, and the return that it has unwritten. */
static readings match_body(struct matcher *matcher, readings before, node block, enum cog_landmark last_return)
{
    readings after = match_statements(matcher, before, block);
    if (!block->last_child || node_at(matcher, block->last_child)->kind != COG_NODE_RETURN)
        after = expect(matcher, after, last_return, block->end_line);
    return expect(matcher, after, COG_LANDMARK_END, block->end_line);
}

static readings match_block(struct matcher *matcher, readings before, node block)
{
    u32 index = block - matcher->syntax->nodes.items;
    readings made = EXPECT(matcher, reached_if(before, true), COG_LANDMARK_BLOCK, block->line, .block_node = index);
    readings after = reached_if(match_body(matcher, made, block, COG_LANDMARK_BLOCK_RETURN), !before.is_unreached);
    return before.is_unreached ? either(matcher, before, after) : after;
}

static readings match_inlined(struct matcher *matcher, readings before, node block)
{
    if (block->kind != COG_NODE_BLOCK)
        return NONE;
    /* Its temporaries outlive a turn of a loop, so some are set to nil. */
    readings cleared = before;
    for (u32 i = 0; i < block->temporary_count && cleared.count; i++) {
        cleared = EXPECT(matcher, cleared, COG_LANDMARK_STORE, block->line, .stores_nil = true);
        before = either(matcher, before, cleared);
    }
    return match_statements(matcher, before, block);
}

/* In older Pharos, an arm at the end of a loop has a jump back of its own. Where all have, or return, the loop has
 * none. */
static readings allow_jump_back(struct matcher *matcher, readings before)
{
    readings after = EXPECT(matcher, before, COG_LANDMARK_LOOP, matcher->loop.line, .loop_head = &matcher->loop.head);
    return either(matcher, before, after);
}

static readings match_arm(struct matcher *matcher, readings before, node block)
{
    return allow_jump_back(matcher, match_inlined(matcher, before, block));
}

static bool does_nothing(struct matcher *matcher, node block)
{
    node statement = node_at(matcher, block->first_child);
    while (statement && statement->kind == COG_NODE_LEAF && cog_search_may_go_on(&matcher->search))
        statement = node_at(matcher, statement->next);
    return block->kind == COG_NODE_BLOCK && !statement;
}

/* A branch, and the arm that it may jump over. If that has no bytecodes, there may be no branch. */
static readings match_guarded(struct matcher *matcher, readings tested, struct cog_expectation branch, node block)
{
    branch.landmark = COG_LANDMARK_BRANCH;
    readings after = match_arm(matcher, cog_expect(&matcher->search, tested, branch), block);
    return tested.count && does_nothing(matcher, block) ? either(matcher, tested, after) : after;
}

static readings match_optional(struct matcher *matcher, readings tested, u32 line, node block)
{
    return reached_if(match_guarded(matcher, tested, (struct cog_expectation){.line = line}, block),
                      !tested.is_unreached);
}

static readings match_one_arm(struct matcher *matcher, const struct message *message)
{
    return match_optional(matcher, message->received, message->line, message->first);
}

static readings match_in_order(struct matcher *matcher, readings tested, struct cog_expectation branch, node first,
                               node second)
{
    readings between = match_guarded(matcher, tested, branch, first);
    readings after = match_arm(matcher, reached_if(between, !tested.is_unreached), second);
    return reached_if(after, !between.is_unreached || !after.is_unreached);
}

/* The branch jumps over the arm that comes first, so it tells which that is. */
static readings match_arms(struct matcher *matcher, readings tested, u32 line, node if_true, node if_false)
{
    struct cog_expectation on_false = {.line = line, .jump = COG_JUMP_IF_FALSE};
    struct cog_expectation on_true = {.line = line, .jump = COG_JUMP_IF_TRUE};
    return either(matcher, match_in_order(matcher, tested, on_false, if_true, if_false),
                  match_in_order(matcher, tested, on_true, if_false, if_true));
}

static readings match_true_false(struct matcher *matcher, const struct message *message)
{
    return match_arms(matcher, message->received, message->line, message->first, message->last);
}

static readings match_false_true(struct matcher *matcher, const struct message *message)
{
    return match_arms(matcher, message->received, message->line, message->last, message->first);
}

static readings match_nil_test(struct matcher *matcher, const struct message *message)
{
    readings received = message->received;
    if (message->first->argument_count || message->last->argument_count)
        received = expect(matcher, received, COG_LANDMARK_STORE, message->line);
    return expect_send(matcher, received, "==", 1, message->line);
}

static readings match_one_nil_arm(struct matcher *matcher, const struct message *message)
{
    return match_optional(matcher, match_nil_test(matcher, message), message->line, message->first);
}

static readings match_nil_not_nil(struct matcher *matcher, const struct message *message)
{
    return match_arms(matcher, match_nil_test(matcher, message), message->line, message->first, message->last);
}

static readings match_not_nil_nil(struct matcher *matcher, const struct message *message)
{
    return match_arms(matcher, match_nil_test(matcher, message), message->line, message->last, message->first);
}

static readings match_repeat(struct matcher *matcher, const struct message *message)
{
    matcher->loop = (struct loop){message->line, message->before};
    return reached_if(match_arm(matcher, message->before, message->receiver), false);
}

static readings match_while(struct matcher *matcher, const struct message *message)
{
    matcher->loop = (struct loop){message->line, message->before};
    readings tested = match_inlined(matcher, message->before, message->receiver);
    if (message->first)
        return match_optional(matcher, tested, message->line, message->first);
    return allow_jump_back(matcher, expect(matcher, tested, COG_LANDMARK_BRANCH, message->line));
}

static readings match_counting(struct matcher *matcher, readings head, const struct message *message)
{
    u32 line = message->line;
    /* The bytecodes are the same, but only Pharo's debugger does not put the step on the closing bracket. */
    u32 step_line = matcher->dialect == COG_SOURCE_OF_PHARO ? line : message->last->end_line;
    matcher->loop = (struct loop){line, head};
    readings after =
        either(matcher, expect_send(matcher, head, "<=", 1, line), expect_send(matcher, head, ">=", 1, line));
    after = match_inlined(matcher, expect(matcher, after, COG_LANDMARK_BRANCH, line), message->last);
    after = expect(matcher, expect_send(matcher, after, "+", 1, step_line), COG_LANDMARK_STORE, step_line);
    return reached_if(allow_jump_back(matcher, after), !head.is_unreached);
}

/* A limit is stored, unless it is a variable or a literal that can be pushed anew in each turn. */
static readings keep_limit(struct matcher *matcher, readings computed, node limit, u32 line)
{
    return (limit->kind == COG_NODE_LEAF ? allow : expect)(matcher, computed, COG_LANDMARK_STORE, line);
}

/* Squeak computes the start first, Cuis and Pharo the limit. */
static readings match_to_do(struct matcher *matcher, const struct message *message)
{
    node limit = message->first;
    u32 line = message->line;
    if (message->last->kind != COG_NODE_BLOCK)
        return NONE;
    readings start_first = expect(matcher, message->received, COG_LANDMARK_STORE, line);
    start_first = keep_limit(matcher, match(matcher, start_first, limit), limit, line);
    readings limit_first = expect(matcher, match(matcher, message->before, limit), COG_LANDMARK_STORE, line);
    limit_first = expect(matcher, match(matcher, limit_first, message->receiver), COG_LANDMARK_STORE, line);
    return match_counting(matcher, either(matcher, start_first, limit_first), message);
}

static readings match_times_repeat(struct matcher *matcher, const struct message *message)
{
    readings limited = keep_limit(matcher, message->received, message->receiver, message->line);
    return match_counting(matcher, expect(matcher, limited, COG_LANDMARK_STORE, message->line), message);
}

static readings match_cases(struct matcher *matcher, const struct message *message)
{
    readings after = message->received;
    bool some_case_ends = false;
    if (message->first->kind != COG_NODE_BRACE)
        return NONE;
    for (node pair = node_at(matcher, message->first->first_child); pair; pair = node_at(matcher, pair->next)) {
        if (!after.count || strcmp(selector_of(matcher, pair), "->") != 0)
            return NONE;
        readings key = match_inlined(matcher, after, node_at(matcher, pair->first_child));
        after = match_guarded(matcher, expect_send(matcher, key, "=", 1, message->line),
                              (struct cog_expectation){.line = message->line}, node_at(matcher, pair->last_child));
        some_case_ends |= !after.is_unreached;
        after = reached_if(after, !key.is_unreached);
    }
    after = message->last != message->first ? match_arm(matcher, after, message->last)
                                            : expect_send(matcher, after, "caseError", 0, message->line);
    return reached_if(after, some_case_ends || !after.is_unreached);
}

static const struct inlining {
    const char *selector;
    readings (*match)(struct matcher *matcher, const struct message *message);
} inlinings[] = {
    {"ifTrue:", match_one_arm},
    {"ifFalse:", match_one_arm},
    {"and:", match_one_arm},
    {"or:", match_one_arm},
    {"ifTrue:ifFalse:", match_true_false},
    {"ifFalse:ifTrue:", match_false_true},
    {"ifNil:", match_one_nil_arm},
    {"ifNotNil:", match_one_nil_arm},
    {"ifNil:ifNotNil:", match_nil_not_nil},
    {"ifNotNil:ifNil:", match_not_nil_nil},
    {"whileTrue:", match_while},
    {"whileFalse:", match_while},
    {"whileTrue", match_while},
    {"whileFalse", match_while},
    {"repeat", match_repeat},
    {"to:do:", match_to_do},
    {"to:by:do:", match_to_do},
    {"timesRepeat:", match_times_repeat},
    {"caseOf:", match_cases},
    {"caseOf:otherwise:", match_cases},
};

static readings match_send(struct matcher *matcher, readings before, node send)
{
    const char *selector = selector_of(matcher, send);
    node receiver = node_at(matcher, send->first_child);
    struct message message = {
        .receiver = receiver,
        .first = node_at(matcher, receiver->next),
        .last = node_at(matcher, send->last_child),
        .line = send->line,
        .before = before,
        .received = match(matcher, before, receiver),
    };
    readings after = message.received;
    for (node argument = message.first; argument && after.count; argument = node_at(matcher, argument->next))
        after = match(matcher, after, argument);
    after = expect_send(matcher, after, selector, send->argument_count, send->line);

    for (const struct inlining *form = inlinings; form < inlinings + COUNT_OF(inlinings); form++) {
        if (strcmp(form->selector, selector) == 0) {
            struct loop outer = matcher->loop;
            after = either(matcher, after, form->match(matcher, &message));
            matcher->loop = outer;
        }
    }
    return after;
}

/* The children in turn, each followed by a send of `selector` unless that is NULL. */
static readings match_each(struct matcher *matcher, readings before, node parent, const char *selector, u32 count)
{
    for (node child = node_at(matcher, parent->first_child); child && before.count;
         child = node_at(matcher, child->next)) {
        before = match(matcher, before, child);
        if (selector)
            before = expect_send(matcher, before, selector, count, parent->line);
    }
    return before;
}

/* A long one is filled by sends: through a stream in Cuis and Squeak, and in place in Pharo. */
static readings match_brace(struct matcher *matcher, readings before, node brace)
{
    u32 line = brace->line;
    readings made = expect(matcher, match_each(matcher, before, brace, NULL, 0), COG_LANDMARK_ARRAY, line);
    readings streamed =
        match_each(matcher, expect_send(matcher, before, "braceStream:", 1, line), brace, "nextPut:", 1);
    readings filled = match_each(matcher, expect_send(matcher, before, "new:", 1, line), brace, "at:put:", 2);
    streamed = expect_send(matcher, streamed, "braceArray", 0, line);
    return either(matcher, made, either(matcher, streamed, brace->first_child ? filled : NONE));
}

/* Pharo 12 reads and writes a variable that is not declared by a send. */
static readings allow_undeclared(struct matcher *matcher, readings before, const char *selector, u32 count, u32 line)
{
    if (matcher->dialect != COG_SOURCE_OF_PHARO)
        return before;
    return either(matcher, before, expect_send(matcher, before, selector, count, line));
}

static readings match_assignment(struct matcher *matcher, readings before, node value, u32 line)
{
    readings stored = expect(matcher, match(matcher, before, value), COG_LANDMARK_STORE, line);
    return allow_undeclared(matcher, stored, "runtimeUndeclaredWrite:inContext:", 2, line);
}

static readings match_by_kind(struct matcher *matcher, readings before, node expression)
{
    node value = node_at(matcher, expression->first_child);
    switch (expression->kind) {
    case COG_NODE_LEAF:
        return allow_undeclared(matcher, before, "runtimeUndeclaredReadInContext:", 1, expression->line);
    case COG_NODE_ASSIGNMENT:
        return match_assignment(matcher, before, value, expression->line);
    case COG_NODE_RETURN:
        return reached_if(expect(matcher, match(matcher, before, value), COG_LANDMARK_RETURN, expression->line), false);
    case COG_NODE_SEND:
        return match_send(matcher, before, expression);
    case COG_NODE_BRACE:
        return match_brace(matcher, before, expression);
    case COG_NODE_BLOCK:
        return match_block(matcher, before, expression);
    default:
        return match_each(matcher, before, expression, NULL, 0);
    }
}

static readings match(struct matcher *matcher, readings before, node expression)
{
    matcher->is_too_deep |= matcher->depth == COG_MAX_NESTING;
    if (!before.count || matcher->is_too_deep || !cog_search_may_go_on(&matcher->search))
        return NONE;
    matcher->depth++;
    readings after = match_by_kind(matcher, before, expression);
    matcher->depth--;
    return after;
}

enum cog_listing_fault cog_match(enum cog_source_dialect dialect, const struct cog_syntax *syntax, const char *selector,
                                 struct cog_outline *outline, struct cog_listing *listing)
{
    struct matcher matcher = {.dialect = dialect, .syntax = syntax};
    readings before = cog_search_start(&matcher.search, outline, selector);
    if (syntax->primitive_line) {
        readings called = expect(&matcher, before, COG_LANDMARK_PRIMITIVE, syntax->primitive_line);
        /* The store is that of its error code. */
        before = either(&matcher, before, allow(&matcher, called, COG_LANDMARK_STORE, syntax->primitive_line));
    }
    readings whole = match_body(&matcher, before, node_at(&matcher, syntax->body), COG_LANDMARK_RETURN);
    enum cog_listing_fault fault = cog_search_finish(&matcher.search, whole, listing);
    return matcher.is_too_deep ? COG_TEXT_IS_TOO_LARGE : fault;
}
