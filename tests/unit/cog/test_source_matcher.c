/* From a text to lines. made_method.h explains the words that stand for bytecodes; `=2` is the line expected. */
#include "tests/unit/cog/made_method.h"
#include "tests/unit/unit.h"

static struct cog_listing list(const char *dialect, const char *selector, const char *text, const char *words,
                               struct made_method *method)
{
    AUTO_FREE char *chunk = xasprintf("%s!", text), *with_trailer = xasprintf("%s %%00 %%00 %%00 %%FC", words);
    *method = make_method(selector, with_trailer);
    return list_made(dialect, (struct made_files){.bytes = chunk, .size = strlen(chunk)}, method->code);
}

/* Gives the numbers of the blocks, as digits. */
static u32 check_in(const char *dialect, const char *selector, const char *text, const char *words)
{
    struct made_method method;
    struct cog_listing listing = list(dialect, selector, text, words, &method);
    if (listing.fault)
        fail_msg("%s: %s", text, cog_listing_reason(listing.fault));
    ARRAY_FOREACH (expected, &method.expected) {
        u32 line = cog_listing_line(&listing, expected->spot);
        if (line != expected->line)
            fail_msg("%s: line %u, not %u, for mark %td", text, line, expected->line,
                     expected - method.expected.items + 1);
    }
    u32 numbers = 0;
    ARRAY_FOREACH (number, &listing.block_numbers)
        numbers = 10 * numbers + *number;
    cog_listing_clear(&listing);
    made_method_clear(&method);
    return numbers;
}

static u32 check_method(const char *selector, const char *text, const char *words)
{
    return check_in("Squeak", selector, text, words);
}

static u32 check(const char *text, const char *words)
{
    return check_method("run", text, words);
}

static enum cog_listing_fault fault_of(const char *text, const char *words)
{
    struct made_method method;
    struct cog_listing listing = list("Squeak", "run", text, words, &method);
    enum cog_listing_fault fault = listing.fault;
    cog_listing_clear(&listing);
    made_method_clear(&method);
    return fault;
}

TEST(a_send_has_the_line_of_its_first_keyword_and_a_push_that_of_its_send)
{
    check("run\n a\n at: b\n size\n put: c\n + d", "push=3 push=4 #size=4 push=6 push=6 #+=6 #at:put:=3 pop=3 ^self=6");
    check("run a\n one;\n two: b;\n + c",
          "push=4 dup=2 #one=2 pop=2 dup=3 push=3 #two:=3 pop=3 push=4 #+=4 pop=4 ^self");
    check("run ^a + b\n :: one", "push push #+=1 #one=2 ^=1");
}

TEST(assignments_returns_and_primitives_have_their_own_lines)
{
    check("run | a b |\n a := 1.\n b _ a\n ← 2.\n ^b", "push=2 store-pop=2 push=4 store=4 store-pop=3 push=5 ^=5");
    check("run\n <tag: #(> $> '>')>\n <primitive: 60 error: code>\n ^code", "primitive60=3 store=3 push=4 ^=4");
    check("run\n <cdecl: void* 'f' (long)>\n ^1", "primitive120=2 push ^=3");
    check("run\n \"a comment\"\n ^size", "primitive264=3");
    check("run | a |\n a := [\n a := 1\n ]",
          "shared=1 store-pop=1 block>e=2 push=3 store=3 ]=4 e: store-pop=2 ^self=4");
}

TEST(literals_hide_no_sends_and_no_line_ends)
{
    static const char *const literals[] = {
        "-1",      "16r1F",  "36rZZ", "2r1.1e-3", "-16r-A", "1.5s2",     "3s",
        "1_000",   "1e10",   "$'",    "$\"",      "$ ",     "$é",        "'a''\"b'",
        "#a:b:",   "#'a b'", "#->",   "#|",       "##a",    "#[1 16rF]", "#(a (b $)) ')' \")\" #(c))",
        "`1 + 2`", "a_1",    "größe",
    };
    for (size_t i = 0; i < COUNT_OF(literals); i++) {
        AUTO_FREE char *text = xasprintf("run %s one.\n ^%s\n two", literals[i], literals[i]);
        check(text, "push #one=1 pop push #two=3 ^=2");
    }
    check("run 'a\nb' \"\n\" one. $\n two", "push #one=3 pop push #two=4 pop ^self");
    check("run ^3sqrt-1@-2e.", "push #sqrt push #- push #e #@ ^");
    check("run [:a||b|a|b]. ^a||b", "block>e nil push push #| ] e: pop push push #|| ^");
}

TEST(any_kind_of_selector_starts_a_method)
{
    check_method("at:put:", "at: a\n put: b\n ^a", "push ^=3");
    check_method("|", "| a | b |\n ^a", "push ^=2");
    check_method("größe", "größe\n ^a maß", "push #maß=2 ^");
    check_method("aLong…", "aLongName\n ^a anotherLongName", "push #anotherL…=2 ^");
    /* A wide Symbol is not copied. */
    check("run\n ^a 大きさ", "push #=2 ^");
    assert_int_equal(fault_of("run ^a size", "push # ^"), COG_TEXT_DOES_NOT_MATCH);
}

TEST(the_branch_tells_which_arm_is_first)
{
    const char *text = "run\n a ifFalse: [\n b one]\n ifTrue: [\n c one]";
    check(text, "push=2 if-false>a=2 push=5 #one=5 jump>b=2 a: push=3 #one=3 b: pop=2 ^self");
    check(text, "push=2 if-true>a=2 push=3 #one=3 jump>b=2 a: push=5 #one=5 b: pop=2 ^self");
    text = "run\n ^a\n ifNotNil: [:b |\n b one]\n ifNil: [\n c one]";
    check(text, "push store=3 nil=3 #===3 if-false>a=3 push #one=6 jump>b=3 a: push #one=4 b: ^=2");
    check(text, "push store=3 nil=3 #===3 if-true>a=3 push #one=4 jump>b=3 a: push #one=6 b: ^=2");
}

TEST(what_follows_a_conditional_has_no_line_of_an_arm)
{
    check("run\n a one: (b\n ifTrue: [\n 1]\n ifFalse: [\n c two.\n 2])",
          "push=2 push=3 if-false>a=3 push=3 jump>b=3 a: push=6 #two=6 pop=6 push=3 b: #one:=2 pop=2 ^self");
    check("run\n a ifTrue: [\n b ifTrue: [\n c one]]",
          "push if-false>a push if-false>b push #one=4 jump>c=3 b: nil=2 jump>c=2 a: nil=2 c: pop=2 ^self");
}

TEST(a_message_may_be_inlined_or_sent)
{
    const char *text = "run\n 3 timesRepeat: [\n a one]";
    assert_int_equal(check(text, "push block>e=2 push #one=3 ] e: #timesRepeat:=2 pop ^self"), 1);
    assert_int_equal(check_in("Pharo", "run", text,
                              "push push store-pop=2 a: push push #<==2 if-false>b=2 push #one=3 pop=3 "
                              "push=2 push #+=2 store-pop=2 jump>a=2 b: pop=2 ^self"),
                     0);
    check("run [\n a one]\n repeat", "a: push #one=2 pop jump>a=3 ^self");
    check("run [\n a one]\n whileTrue: [| t |\n t := nil]",
          "a: push #one=2 if-false>b=3 nil=3 store-pop=3 nil=4 store-pop=4 jump>a=3 b: ^self");
}

#define LOOP                                                                                                           \
    " a: push=2 push=2 #<==2 if-false>b=2 push=3 #work=3 pop=3 push=3 push=3 #+=3 store-pop=3 jump>a=2 b: ^self"

TEST(squeak_computes_the_start_of_a_loop_first_and_the_others_its_limit)
{
    const char *text = "run a start\n to: a limit do: [:i |\n a work]";
    check(text, "push #start=1 store-pop=2 push #limit=2 store-pop=2" LOOP);
    check(text, "push #limit=2 store-pop=2 push #start=1 store-pop=2" LOOP);
}

TEST(the_step_of_a_loop_is_where_each_debugger_shows_it)
{
    const char *text = "run\n 1 to: 9 do: [:i |\n a work.\n ]";
    const char *start = "push store-pop=2 a: push push #<==2 if-false>b=2 push #work=3 pop=3";
    AUTO_FREE char *on_bracket = xasprintf("%s push=4 push=4 #+=4 store-pop=4 jump>a=2 b: ^self", start);
    AUTO_FREE char *on_selector = xasprintf("%s push=2 push=2 #+=2 store-pop=2 jump>a=2 b: ^self", start);
    check_in("Cuis", "run", text, on_bracket);
    check_in("Squeak", "run", text, on_bracket);
    check_in("Pharo", "run", text, on_selector);
}

TEST(a_line_on_which_two_readings_differ_is_unknown)
{
    check("run a size\n to: b size do: [:i |\n a work]", "push=0 #size=0 store-pop=2 push=0 #size=0 store-pop=2" LOOP);
}

TEST(older_pharos_jump_back_from_each_arm)
{
    check("run\n [a] whileTrue: [\n b ifTrue: [c one] ifFalse: [c two]]",
          "a: push if-false>c=2 push if-false>b=3 push #one pop jump>a=2 b: push #two pop jump>a=2 c: ^self");
}

TEST(cases_and_long_braces_have_hidden_sends)
{
    check("run\n ^a caseOf: {\n [b = 1] -> [c one].\n [2] -> [c two]}",
          "push dup push push #==3 #==2 if-false>a=2 pop push #one=3 jump>c=2 "
          "a: push #==2 if-false>b=2 push #two=4 jump>c=2 b: push #caseError=2 c: ^");
    const char *text = "run\n ^{\n a one.\n b}";
    check(text, "push=3 #one=3 push=2 array2=2 ^");
    check(text, "push push #braceStream:=2 dup push #one=3 #nextPut:=2 pop dup push #nextPut:=2 pop #braceArray=2 ^");
    check(text, "push push #new:=2 dup push push #one=3 #at:put:=2 pop dup push push #at:put:=2 pop ^");
}

TEST(pharo_has_hidden_sends_for_undeclared_variables)
{
    check_in("Pharo", "run", "run\n a :=\n Missing\n one",
             "push push #runtimeUndeclaredReadInContext:=3 #one=4 store-pop=2 "
             "push push push #runtimeUndeclaredWrite:inContext:=2 pop ^self");
}

TEST(blocks_are_numbered_by_their_opening_brackets)
{
    assert_int_equal(check("run ^a ifFalse: [[\n [b]]] ifTrue: [\n [c]]",
                           "push if-false>a block>b=3 push=3 ] b: jump>e a: block>e=1 block>d=2 push=2 ] d: ] e: ^"),
                     312);
}

TEST(what_nothing_reaches_may_be_left_out)
{
    check("run a ifTrue: [\n ^1] ifFalse: [\n ^2].\n a never", "push if-false>a push ^=2 a: push ^=3");
    check("run a one: (b ifTrue: [^1] ifFalse: [\n ^2])", "push push if-false>a push ^=1 a: push ^=2");
    check("run 1 to: 2 do: [:i |\n ^i].\n a + 1",
          "push store-pop push push #<= if-false>a push ^=2 a: push push #+=3 pop ^self");
    check("run a one ifTrue: [].\n a two", "push #one pop push #two=2 pop ^self");
    assert_int_equal(fault_of("run a ifTrue: [^1]. a one", "push if-false>a push ^ a: ^self"), COG_TEXT_DOES_NOT_MATCH);
}

TEST(another_version_of_the_text_does_not_match)
{
    static const char *const texts[] = {
        "run b := a one. ^b",
        "run b := a one. ^b two three",
        "run b := a two. ^b one",
        "run a one. ^b two",
        "run b := a one. c := 1. ^b two",
        "run b := [a one]. ^b two",
        "run b := a one. ^b two: 1",
        "run ^b := a one two",
    };
    const char *words = "push #one store-pop push #two ^";
    assert_int_equal(fault_of("run b := a one. ^b two", words), COG_LISTED);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_int_equal(fault_of(texts[i], words), COG_TEXT_DOES_NOT_MATCH);
    assert_int_equal(fault_of("run ^1", "primitive60 push ^"), COG_TEXT_DOES_NOT_MATCH);
}

/* Each of the loops can be read in three ways, and all start alike. */
TEST(the_search_is_limited)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_append_text(&text, "run ");
    for (int i = 0; i < 60; i++)
        buffer_append_text(&text, i < 30 ? "1 to: (" : i == 30 ? "1) do: [:i | ]" : ") do: [:i | ]");
    assert_int_equal(fault_of(text.data, "^self"), COG_TEXT_IS_TOO_LARGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_send_has_the_line_of_its_first_keyword_and_a_push_that_of_its_send),
        cmocka_unit_test(assignments_returns_and_primitives_have_their_own_lines),
        cmocka_unit_test(literals_hide_no_sends_and_no_line_ends),
        cmocka_unit_test(any_kind_of_selector_starts_a_method),
        cmocka_unit_test(the_branch_tells_which_arm_is_first),
        cmocka_unit_test(what_follows_a_conditional_has_no_line_of_an_arm),
        cmocka_unit_test(a_message_may_be_inlined_or_sent),
        cmocka_unit_test(squeak_computes_the_start_of_a_loop_first_and_the_others_its_limit),
        cmocka_unit_test(the_step_of_a_loop_is_where_each_debugger_shows_it),
        cmocka_unit_test(a_line_on_which_two_readings_differ_is_unknown),
        cmocka_unit_test(older_pharos_jump_back_from_each_arm),
        cmocka_unit_test(cases_and_long_braces_have_hidden_sends),
        cmocka_unit_test(pharo_has_hidden_sends_for_undeclared_variables),
        cmocka_unit_test(blocks_are_numbered_by_their_opening_brackets),
        cmocka_unit_test(what_nothing_reaches_may_be_left_out),
        cmocka_unit_test(another_version_of_the_text_does_not_match),
        cmocka_unit_test(the_search_is_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
