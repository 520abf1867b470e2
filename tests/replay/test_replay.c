/* The walker over memory from real VMs. What is expected is read off fixtures/workload.st, and never off a walk. */
#include "cog/layout.h"
#include "tests/replay/fixture.h"
#include "tests/unit/unit.h"
#include "util/array.h"
#include "util/frame_names.h"

#include <stdio.h>

#define ROOT "UndefinedObject>>startUp;Main>>main;Main>>play:as:;[] in Main>>main;"

/* The calls of a scene in the order in which they run, each indented under its caller. `?` marks one that need not
 * show: the interpreter answers a constant without running the method, and has no inline caches. */
static const char *const sends[] = {
    "Main>>sends",
    " Main>>outer",
    "  Main>>frameless",
    "  Main class>>classSide",
    "  Main>>größe",
    "   Main>>frameless",
    "  Main>>大小",
    "   Main>>frameless",
    "  Main>>annotated",
    "   Main>>frameless",
    "  a Shape class>>turn",
    "   ?Shape>>none",
    "  Shape>>sides",
    "   ?Shape>>none",
    "  Main>>call:",
    "   ?FullBlockClosure>>value",
    "   [] in Main>>outer",
    "    Main>>call:",
    "     ?FullBlockClosure>>value",
    "     [] in Main>>outer",
    "      Main>>frameless",
    "  Main>>cornersOf:",
    "   ?Cog PIC corners",
    "   Shape>>corners",
    "    ?Cog PIC none",
    "    ?Shape>>none",
    "  Main>>cornersOf:",
    "   ?Cog PIC corners",
    "   Square>>corners",
    "    ?Cog PIC none",
    "    ?Shape>>none",
    NULL,
};
static const char *const primitive[] = {"Main>>primitive", " ?Integer>>multiply:negative:", NULL};
static const char *const bottom[] = {"Main>>bottom", " Main>>frameless", NULL};
static const char *const scavenge[] = {"Main>>scavenge", " ?Main>>collectYoung", NULL};

/* What the moments of a fixture have shown, so that a test can tell that it met the state it is about. */
enum sight {
    SAW_PIC = 1 << 0,
    SAW_TRAMPOLINE = 1 << 1,
    SAW_PROLOGUE = 1 << 2,
    SAW_EPILOGUE = 1 << 3,
    SAW_INTERPRETER = 1 << 4,
    SAW_PRIMITIVE = 1 << 5,
    SAW_FAST_PRIMITIVE = 1 << 6,
    SAW_SCAVENGE = 1 << 7,
    SAW_SECOND_PAGE = 1 << 8,
    SAW_HEAP_CONTEXT = 1 << 9,
    SAW_SUBCLASS = 1 << 10,
    SAW_INNER_BLOCK = 1 << 11,
};

struct scene {
    const char *fixture;
    const char *const *calls;
    unsigned sights;
    unsigned pongs;        /* rounds of the recursion that lies between the root and the calls */
    const char *primitive; /* the only method that may be offered as a leaf */
};

struct stop {
    char *stack;
    bool is_required;
};

struct tour {
    ARRAY(struct stop) stops;
    size_t at;
};

/* Adds the stacks from the start of one call to its end. Returns the line after its last callee. */
static const char *const *plan(struct tour *tour, const char *callers, const char *const *call)
{
    size_t depth = strspn(*call, " ");
    bool is_required = (*call)[depth] != '?';
    AUTO_FREE char *stack = xasprintf("%s%s;", callers, *call + depth + !is_required);
    ARRAY_PUSH(&tour->stops, (struct stop){xstrdup(stack), is_required});
    for (call++; *call && strspn(*call, " ") > depth;) {
        call = plan(tour, stack, call);
        ARRAY_PUSH(&tour->stops, (struct stop){xstrdup(stack), false});
    }
    return call;
}

static size_t count_frames(const char *stack)
{
    size_t count = 0;
    for (; *stack; stack++)
        count += *stack == ';';
    return count;
}

static bool matches(const char *expected, const struct cog_frames *walked)
{
    size_t depth = count_frames(expected);
    if (walked->stack.end != (depth > COG_MAX_DEPTH ? COG_END_TRUNCATED : COG_END_COMPLETE))
        return false;
    for (; depth > COG_MAX_DEPTH; depth--)
        expected = strchr(expected, ';') + 1;
    AUTO_FREE char *seen = describe_walk(walked);
    return walked->count == depth && strncmp(seen, expected, strlen(expected)) == 0;
}

/* Time passes no call that must show. It may go back by one stop: while the VM's variables change over, one by one,
 * from caller to callee or back, either stack is true. */
static bool follow(struct tour *tour, const struct cog_frames *walked)
{
    for (size_t next = tour->at; next < tour->stops.count; next++) {
        if (matches(tour->stops.items[next].stack, walked)) {
            tour->at = next;
            return true;
        }
        if (next > tour->at && tour->stops.items[next].is_required)
            break;
    }
    return tour->at && matches(tour->stops.items[tour->at - 1].stack, walked);
}

static unsigned contexts_in(const struct fixture *fixture)
{
    unsigned sights = 0;
    MAP_FOREACH (entry, &fixture->memory.words) {
        if (header_class_index(entry->value) == CLASS_INDEX_CONTEXT && header_format(entry->value) == 3) {
            u64 sender = map_get(&fixture->memory.words, entry->key + WORD);
            sights |= is_small_integer(sender) ? SAW_SECOND_PAGE : SAW_HEAP_CONTEXT;
        }
    }
    return sights;
}

static bool is_offered(const struct cog_frame *leaf, const struct scene *scene)
{
    return leaf->name && scene->primitive && strcmp(leaf->name, scene->primitive) == 0;
}

static unsigned sights_in(struct fixture *fixture, const struct scene *scene, const struct cog_frames *walked)
{
    u64 pc = fixture->registers.value[REG_PC], next = 0;
    u8 flags = walked->stack.flags;
    fixture->memory.memory.read(&fixture->memory.memory, &next, sizeof next, pc);
    bool has_primitive = is_offered(&walked->entry_leaf, scene) || is_offered(&walked->new_method_leaf, scene);
    return (walked->count && walked->frames[0].is_pic ? SAW_PIC : 0) |
           (pc >= walked->stack.code_start && pc < walked->stack.method_zone_start ? SAW_TRAMPOLINE : 0) |
           (starts_frame(next) ? SAW_PROLOGUE : 0) | (is_return(next) ? SAW_EPILOGUE : 0) |
           (flags & COG_TOP_INTERPRETED ? SAW_INTERPRETER : 0) | (has_primitive ? SAW_PRIMITIVE : 0) |
           (has_primitive && flags & COG_IN_FAST_PRIMITIVE ? SAW_FAST_PRIMITIVE : 0) |
           (has_primitive && flags & COG_IN_SCAVENGE ? SAW_SCAVENGE : 0);
}

static bool is_named(const struct cog_frames *walked, u32 index, const char *name)
{
    return index < walked->count && walked->frames[index].name && strcmp(walked->frames[index].name, name) == 0;
}

/* NULL for the method's own class. */
static const char *true_receiver(const struct cog_frames *walked, u32 index)
{
    if (is_named(walked, index, "Shape>>sides"))
        return "Square";
    if (!is_named(walked, index, "Shape>>none") || is_named(walked, index + 1, "Shape>>corners"))
        return NULL;
    return is_named(walked, index + 1, "a Shape class>>turn") ? "a Shape class" : "Square";
}

/* A detail may be unknown in the innermost frame, and is never wrong. */
static unsigned check_details(const struct cog_frames *walked)
{
    unsigned sights = 0, outer_blocks = 0;
    for (u32 i = walked->count; i-- > 0;) {
        const struct cog_frame *frame = &walked->frames[i];
        if (i > 0 || !frame->receiver || strcmp(frame->receiver, NAME_OF_UNKNOWN_CLASS) != 0) {
            assert_string_equal(frame->receiver ?: "", true_receiver(walked, i) ?: "");
            sights |= frame->receiver ? SAW_SUBCLASS : 0;
        }
        if (is_named(walked, i, "[] in Main>>outer"))
            assert_int_equal(frame->spot.block, ++outer_blocks);
    }
    return sights | (outer_blocks == 2 ? SAW_INNER_BLOCK : 0);
}

static struct tour plan_scene(const struct scene *scene)
{
    struct tour tour = {0};
    AUTO_BUFFER struct buffer callers = {0};
    buffer_append_text(&callers, ROOT);
    for (unsigned i = 0; i < scene->pongs; i++)
        buffer_append_text(&callers, "Main>>ping:;Main>>pong:;");
    buffer_append_text(&callers, scene->pongs ? "Main>>ping:;" : "");
    plan(&tour, callers.data, scene->calls);
    return tour;
}

static void replay(void **state)
{
    const struct scene *scene = *state;
    AUTO_FREE char *path = xasprintf(FIXTURES "/%s.gz", scene->fixture);
    struct fixture *fixture = fixture_open(path);
    struct cog_walker *walker = fixture_new_walker(fixture);
    struct tour tour = plan_scene(scene);
    unsigned moments = 0, marked = 0, wrong = 0, sights = 0;
    for (; fixture_advance(fixture); moments++) {
        const struct cog_frames *walked = cog_walker_sample(walker, &fixture->registers);
        struct cog_walker *fresh = fixture_new_walker(fixture);
        AUTO_FREE char *cached = describe_walk(walked);
        AUTO_FREE char *uncached = describe_walk(cog_walker_sample(fresh, &fixture->registers));
        cog_walker_free(fresh);
        assert_string_equal(cached, uncached);

        sights |= sights_in(fixture, scene, walked);
        sights |= walked->stack.end < COG_END_FIRST_INCOMPLETE ? check_details(walked) : 0;
        if (walked->stack.end >= COG_END_FIRST_INCOMPLETE)
            marked++;
        else if (!follow(&tour, walked) && wrong++ < 5)
            print_error("moment %u, at %#llx, after %.300s\n    gives %.400s\n", moments,
                        fixture->registers.value[REG_PC], tour.stops.items[tour.at].stack, cached);
    }
    print_message("%s: %u moments, %u marked as incomplete\n", scene->fixture, moments, marked);
    assert_int_equal(wrong, 0);
    assert_true(moments > marked);
    for (size_t i = tour.at + 1; i < tour.stops.count; i++)
        assert_false(tour.stops.items[i].is_required);
    assert_in_range(marked, 0, moments / 50);
    assert_int_equal((sights | contexts_in(fixture)) & scene->sights, scene->sights);

    ARRAY_FOREACH (stop, &tour.stops)
        free(stop->stack);
    ARRAY_FREE(&tour.stops);
    cog_walker_free(walker);
    fixture_free(fixture);
}

struct memory_with_hole {
    struct cog_memory memory;
    struct cog_memory *whole;
    u64 hole;
};

static bool read_around_hole(struct cog_memory *memory, void *to, size_t size, u64 address)
{
    struct memory_with_hole *holed = (struct memory_with_hole *)memory;
    return holed->hole - address >= size && holed->whole->read(holed->whole, to, size, address);
}

/* As when a page is swapped out for a moment. */
static void a_global_that_was_unreadable_is_read_again(void **state __attribute__((unused)))
{
    struct fixture *fixture = fixture_open(FIXTURES "/2019/jitted.gz");
    assert_true(fixture_advance(fixture));
    struct memory_with_hole holed = {
        {read_around_hole}, &fixture->memory.memory, fixture->build.globals[COG_NEW_SPACE_START].address};
    struct cog_walker *walker = cog_walker_new(&fixture->target, fixture->build.fp_ranges, &holed.memory);
    assert_true(cog_walker_sample(walker, &fixture->registers)->stack.end >= COG_END_FIRST_INCOMPLETE);
    holed.hole = 0;
    assert_int_equal(cog_walker_sample(walker, &fixture->registers)->stack.end, COG_END_COMPLETE);
    cog_walker_free(walker);
    fixture_free(fixture);
}

/* Zeros in place of the counters would revive names from before the first collection, and in place of the C stack's
 * base would make the thread look like one that runs no Smalltalk. */
static void a_walk_that_cannot_read_a_global_is_unreadable(void **state __attribute__((unused)))
{
    static const char *const paths[] = {FIXTURES "/2023/scavenge.gz", FIXTURES "/pharo-10/scavenge.gz",
                                        FIXTURES "/stack/scavenge.gz"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct fixture *fixture = fixture_open(paths[i]);
        /* A walk reads every group of globals only in C code. */
        struct cog_walker *whole = fixture_new_walker(fixture);
        do
            assert_true(fixture_advance(fixture));
        while (!(cog_walker_sample(whole, &fixture->registers)->stack.flags & COG_IN_SCAVENGE));
        AUTO_FREE char *expected = describe_walk(cog_walker_sample(whole, &fixture->registers));
        cog_walker_free(whole);

        for (enum cog_global global = 0; global <= COG_REENTRY_PC; global++) {
            struct memory_with_hole holed = {
                {read_around_hole}, &fixture->memory.memory, fixture->build.globals[global].address};
            if (!holed.hole)
                continue;
            struct cog_walker *walker = cog_walker_new(&fixture->target, fixture->build.fp_ranges, &holed.memory);
            const struct cog_frames *walked = cog_walker_sample(walker, &fixture->registers);
            assert_int_equal(walked->stack.end, COG_END_UNREADABLE);
            assert_int_equal(walked->count, 0);
            assert_null(walked->process_name);

            holed.hole = 0;
            AUTO_FREE char *healed = describe_walk(cog_walker_sample(walker, &fixture->registers));
            assert_string_equal(healed, expected);

            holed.hole = fixture->build.globals[COG_FULL_GCS].address;
            assert_int_equal(cog_walker_sample(walker, &fixture->registers)->stack.end, COG_END_UNREADABLE);
            assert_int_equal(cog_walker_process(walker, 0)->stack.end, COG_END_UNREADABLE);
            cog_walker_free(walker);
        }
        fixture_free(fixture);
    }
}

/* No frame is inconsistent, and no sender has returned, for a page's being away. */
static void a_stack_that_is_cut_by_a_hole_is_unreadable(void **state __attribute__((unused)))
{
    static const char *const paths[] = {FIXTURES "/2023/pages.gz", FIXTURES "/pharo-10/contexts.gz",
                                        FIXTURES "/stack/pages.gz"};
    unsigned cut_on_top = 0;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct fixture *fixture = fixture_open(paths[i]);
        assert_true(fixture_advance(fixture));
        unsigned cut = 0;
        MAP_FOREACH (word, &fixture->memory.words) {
            struct memory_with_hole holed = {{read_around_hole}, &fixture->memory.memory, word->key};
            struct cog_walker *walker = cog_walker_new(&fixture->target, fixture->build.fp_ranges, &holed.memory);
            const struct cog_frames *walked = cog_walker_sample(walker, &fixture->registers);
            bool is_on_top_page = word->key - fixture->registers.value[REG_FP] < 4 * WORD;
            cut_on_top += is_on_top_page && walked->stack.end != COG_END_COMPLETE;
            if ((walked->count || is_on_top_page) && walked->stack.end != COG_END_COMPLETE) {
                assert_int_equal(walked->stack.end, COG_END_UNREADABLE);
                cut++;
            }
            cog_walker_free(walker);
        }
        assert_true(cut > 0);
        fixture_free(fixture);
    }
    assert_true(cut_on_top > 0);
}

#define INTERPRETER_SCENES(vm, primitive_sight)                                                                        \
    {vm "/interpreted", sends, SAW_INTERPRETER | SAW_SUBCLASS | SAW_INNER_BLOCK, 0, NULL},                             \
        {vm "/primitive", primitive, primitive_sight, 0, "Integer>>multiply:negative:"},                               \
        {vm "/pages", bottom, SAW_SECOND_PAGE, 100, NULL}, {vm "/contexts", bottom, SAW_HEAP_CONTEXT, 450, NULL},      \
        {vm "/runaway", bottom, 0, 700, NULL},                                                                         \
    {                                                                                                                  \
        vm "/scavenge", scavenge, SAW_SCAVENGE, 0, "Main>>collectYoung"                                                \
    }
#define JIT_SCENES(vm, primitive_sight)                                                                                \
    {vm "/jitted", sends, SAW_PIC | SAW_TRAMPOLINE | SAW_PROLOGUE | SAW_EPILOGUE | SAW_SUBCLASS | SAW_INNER_BLOCK, 0,  \
     NULL},                                                                                                            \
        INTERPRETER_SCENES(vm, primitive_sight)

int main(void)
{
    static struct scene scenes[] = {
        JIT_SCENES("2019", SAW_PRIMITIVE),          JIT_SCENES("2023", SAW_FAST_PRIMITIVE),
        JIT_SCENES("pharo-10", SAW_PRIMITIVE),      JIT_SCENES("pharo-10-gcc", SAW_PRIMITIVE),
        INTERPRETER_SCENES("stack", SAW_PRIMITIVE),
    };
    struct CMUnitTest tests[COUNT_OF(scenes) + 3] = {
        [COUNT_OF(scenes)] = cmocka_unit_test(a_global_that_was_unreadable_is_read_again),
        cmocka_unit_test(a_walk_that_cannot_read_a_global_is_unreadable),
        cmocka_unit_test(a_stack_that_is_cut_by_a_hole_is_unreadable),
    };
    for (size_t i = 0; i < COUNT_OF(scenes); i++)
        tests[i] = (struct CMUnitTest){.name = scenes[i].fixture, .test_func = replay, .initial_state = &scenes[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
