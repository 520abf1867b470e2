/* A gatherer's frames, from the sample to their lines. */
#include "daemon/record/gatherer.h"
#include "profile/detail.h"
#include "profile/show_details.h"
#include "profile/summary.h"
#include "tests/unit/symbolize/given_sources.h"
#include "tests/unit/unit.h"
#include "util/frame_names.h"

static bool list_two_lines(const struct cog_code *code __attribute__((unused)), struct cog_listing *listing)
{
    *listing = given_listing("run\n\tself a", 2);
    return true;
}

static bool list_another_text(const struct cog_code *code __attribute__((unused)), struct cog_listing *listing)
{
    *listing = given_listing("run\n\tself b", 2);
    return true;
}

static bool deny(const struct cog_code *code __attribute__((unused)), struct cog_listing *listing)
{
    listing->fault = COG_FILE_IS_DENIED;
    return true;
}

/* A sample of one frame of Shape>>run. Each VM has its own serial for it. */
static void add(struct gatherer *gatherer, struct given_sources *vm, struct profile_frame frame, u64 weight)
{
    struct cog_code *code = given_code("Shape>>run", 1);
    frame.name = code->name;
    frame.method = code->id;
    u32 receiver_number = frame.receiver_class ? (u8)frame.receiver_class[0] : 0;
    struct sample_frame sampled = {
        .serial = (uintptr_t)vm, .frame = &frame, .code = code, .receiver_number = receiver_number};
    gatherer_add(gatherer,
                 &(struct sample){.frames = &sampled, .frame_count = 1, .weight = weight, .sources = vm->sources});
    cog_code_release(code);
}

static struct gatherer *gatherer_with(enum frame_detail details)
{
    struct gatherer *gatherer = gatherer_new(PROFILE_CPU, 99, true);
    gatherer_keep_details(gatherer, details);
    return gatherer;
}

static const struct profile_frame *frame_of(const struct profile *profile, size_t sample)
{
    return &profile->frames.items[profile->stacks.items[profile->samples.items[sample].stack].frame];
}

static void assert_name(const struct profile *profile, size_t sample, const char *expected)
{
    AUTO_BUFFER struct buffer name = {0};
    detail_append_name(&name, frame_of(profile, sample), DETAIL_ALL);
    assert_string_equal(name.data, expected);
}

static struct profile *gather_three_frames(struct given_sources *vm, enum frame_detail details)
{
    struct gatherer *gatherer = gatherer_with(details);
    add(gatherer, vm, (struct profile_frame){.receiver_class = "Big", .bytecode_pc = 21}, 1);
    add(gatherer, vm, (struct profile_frame){.receiver_class = "Big", .bytecode_pc = 22}, 1);
    add(gatherer, vm, (struct profile_frame){.receiver_class = "Small", .bytecode_pc = 11}, 1);
    return gatherer_finish(gatherer);
}

TEST(frames_differ_only_in_the_details_that_are_kept)
{
    struct given_sources *vm = given_sources_new(list_two_lines);
    struct profile *plain = gather_three_frames(vm, 0), *by_receiver = gather_three_frames(vm, DETAIL_RECEIVER);
    assert_int_equal(plain->frames.count, 1);
    assert_name(plain, 2, "Shape>>run");
    assert_name(by_receiver, 2, "Small(Shape)>>run");
    assert_int_equal(vm->listed, 0);

    struct profile *whole = gather_three_frames(vm, DETAIL_ALL);
    assert_int_equal(whole->details, DETAIL_ALL);
    assert_int_equal(whole->frames.count, 2);
    assert_name(whole, 1, "Big(Shape)>>run (line 2)");
    assert_name(whole, 2, "Small(Shape)>>run (line 1)");
    assert_int_equal(whole->labels.count, 0);
    profile_free(plain);
    profile_free(by_receiver);
    profile_free(whole);
    given_sources_free(vm);
}

TEST(blocks_get_their_numbers_in_the_text_but_bring_no_text)
{
    struct given_sources *vm = given_sources_new(list_two_lines);
    struct gatherer *gatherer = gatherer_with(DETAIL_BLOCK);
    add(gatherer, vm, (struct profile_frame){.block = 1, .bytecode_pc = 21}, 1);
    struct profile *profile = gatherer_finish(gatherer);
    assert_int_equal(frame_of(profile, 0)->block, 2);
    assert_int_equal(profile->sources.count, 0);
    profile_free(profile);
    given_sources_free(vm);
}

TEST(equal_code_in_several_vms_keeps_each_ones_text)
{
    struct given_sources *vms[] = {given_sources_new(list_two_lines), given_sources_new(deny),
                                   given_sources_new(list_another_text), given_sources_new(list_two_lines)};
    struct gatherer *gatherer = gatherer_with(DETAIL_LINE);
    for (size_t i = 0; i < COUNT_OF(vms); i++)
        add(gatherer, vms[i], (struct profile_frame){.bytecode_pc = 21}, 1);
    struct profile *profile = gatherer_finish(gatherer);
    assert_ptr_equal(frame_of(profile, 0), frame_of(profile, 3));
    assert_name(profile, 1, "Shape>>run (pc 21)");
    assert_string_equal(profile_find_source(profile, frame_of(profile, 0)->method)->text, "run\n\tself a");
    assert_null(profile_find_source(profile, frame_of(profile, 1)->method)->text);
    assert_string_equal(profile_find_source(profile, frame_of(profile, 2)->method)->text, "run\n\tself b");
    profile_free(profile);
    for (size_t i = 0; i < COUNT_OF(vms); i++)
        given_sources_free(vms[i]);
}

TEST(notes_count_what_is_unknown_by_reason)
{
    struct given_sources *vm = given_sources_new(list_two_lines), *denied = given_sources_new(deny);
    struct gatherer *gatherer = gatherer_with(DETAIL_ALL);
    add(gatherer, vm, (struct profile_frame){.bytecode_pc = 21}, 6499);
    add(gatherer, denied, (struct profile_frame){.bytecode_pc = 21}, 2000);
    add(gatherer, vm, (struct profile_frame){.bytecode_pc = PROFILE_UNKNOWN}, 700);
    add(gatherer, vm, (struct profile_frame){.block = PROFILE_UNKNOWN, .bytecode_pc = PROFILE_UNKNOWN}, 300);
    add(gatherer, vm, (struct profile_frame){.bytecode_pc = 5}, 500);
    add(gatherer, vm, (struct profile_frame){.receiver_class = NAME_OF_UNKNOWN_CLASS, .bytecode_pc = 21}, 1);
    /* The reason stays, although nothing can be read again. */
    given_sources_end(denied);
    struct profile *profile = gatherer_finish(gatherer);
    const char *expected[] = {
        "20.0% of the Smalltalk frames have no line, because the VM's user may not read the file with its source.",
        "10.0% of the Smalltalk frames have no line, because their place in the bytecodes could not be told.",
        "5.0% of the Smalltalk frames have no line, because their bytecode has no sure place in the text.",
        "3.0% of the Smalltalk frames have an unknown block.",
        "Under 0.1% of the Smalltalk frames have an unknown receiver.",
    };
    assert_int_equal(profile->labels.count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(profile->labels.items[i].value, expected[i]);
    profile_free(profile);
    given_sources_free(vm);
    given_sources_free(denied);
}

TEST(rare_lacks_share_a_note_that_comes_with_any_of_their_details)
{
    struct given_sources *vm = given_sources_new(list_two_lines);
    struct gatherer *gatherer = gatherer_with(DETAIL_ALL);
    add(gatherer, vm, (struct profile_frame){.bytecode_pc = 21}, 10000);
    add(gatherer, vm, (struct profile_frame){.bytecode_pc = PROFILE_UNKNOWN}, 3);
    add(gatherer, vm, (struct profile_frame){.bytecode_pc = 5}, 2);
    add(gatherer, vm, (struct profile_frame){.receiver_class = NAME_OF_UNKNOWN_CLASS, .bytecode_pc = 21}, 1);
    struct profile *profile = gatherer_finish(gatherer);
    assert_int_equal(profile->labels.count, 1);
    const struct profile_label *note = profile->labels.items;
    assert_string_equal(note->value, "Under 0.1% of the Smalltalk frames have each of these: "
                                     "no line, because their place in the bytecodes could not be told; "
                                     "no line, because their bytecode has no sure place in the text; "
                                     "an unknown receiver.");
    assert_false(is_note_on_other_detail(note, DETAIL_LINE));
    assert_false(is_note_on_other_detail(note, DETAIL_RECEIVER));
    assert_true(is_note_on_other_detail(note, DETAIL_BLOCK));
    profile_free(profile);
    given_sources_free(vm);
}

TEST(a_slice_waits_for_nothing_and_hands_its_sources_over)
{
    struct given_sources *vm = given_sources_new(list_two_lines);
    struct gatherer *gatherer = gatherer_with(DETAIL_LINE);
    add(gatherer, vm, (struct profile_frame){.bytecode_pc = 21}, 1);
    AUTO_FREE struct method_source **sources = NULL;
    struct profile *profile = gatherer_finish_unplaced(gatherer, &sources);
    assert_name(profile, 0, "Shape>>run (pc 21)");
    assert_null(method_source_listing(sources[0]));
    given_sources_end(vm);
    assert_string_equal(method_source_listing(sources[0])->text, "run\n\tself a");
    method_source_release(sources[0]);
    profile_free(profile);
    given_sources_free(vm);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_differ_only_in_the_details_that_are_kept),
        cmocka_unit_test(blocks_get_their_numbers_in_the_text_but_bring_no_text),
        cmocka_unit_test(equal_code_in_several_vms_keeps_each_ones_text),
        cmocka_unit_test(notes_count_what_is_unknown_by_reason),
        cmocka_unit_test(rare_lacks_share_a_note_that_comes_with_any_of_their_details),
        cmocka_unit_test(a_slice_waits_for_nothing_and_hands_its_sources_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
