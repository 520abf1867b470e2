/* Receivers, blocks and pcs, on their way through the store. test_texts.c has what comes of the listings. */
#include "daemon/model/details.h"
#include "daemon/store/bit_coder.h"
#include "daemon/store/decoder.h"
#include "daemon/store/encoder.h"
#include "daemon/store/methods.h"
#include "daemon/store/stable_hash.h"
#include "tests/unit/store/fixture.h"
#include "tests/unit/symbolize/given_sources.h"
#include "util/frame_names.h"

#include <stdio.h>

enum {
    NAME_COUNT = 6,
    CLASS_COUNT = 100, /* more than the model keeps for one frame */
    MAX_DEPTH = 12,
};

TEST(numbers_and_bits_come_back_whatever_the_odds)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct byte_reader reader;
    for (int is_reading = 0; is_reading < 2; is_reading++) {
        reader = reader_of(&bytes);
        struct bit_coder coder = is_reading ? bit_coder_reading(&reader) : bit_coder_writing(&bytes);
        struct number_odds numbers = {0};
        struct odds rare = {0};
        uint64_t seed = 3;
        for (int i = 0; i < 200000; i++) {
            uint32_t number = i % 7 ? (uint32_t)next_random(&seed) >> i % 32 : UINT32_MAX * (i % 2);
            bool bit = next_random(&seed) % 5000 == 0;
            uint16_t chance = i % 3 ? next_random(&seed) : UINT16_MAX * (i % 2);
            assert_int_equal(code_bit(&coder, &rare, bit && !is_reading), bit);
            assert_int_equal(code_bit_with(&coder, chance, number & 1 && !is_reading), number & 1);
            assert_int_equal(code_difference(&coder, &numbers, is_reading ? 0 : number, i), number);
        }
        if (!is_reading)
            bit_coder_end_writing(&coder);
    }
    assert_false(reader.failed);
    assert_int_equal(reader.left, 0);
}

struct wild_stack {
    struct profile_frame frames[MAX_DEPTH];
    struct sample_frame sampled[MAX_DEPTH];
    uint32_t depth;
};

/* Keeps some of the last stack, perhaps with other details. Nothing about it is as regular as in a program. */
static struct sample next_wild(struct wild_stack *stack, uint64_t *seed)
{
    static const char *const names[NAME_COUNT] = {"A>>a", "B>>b", "[] in A>>a", "[] in B>>b", "memcpy", "interpret"};
    static const uint32_t blocks[] = {1, 1, 2, 3, 0x3FFE, PROFILE_UNKNOWN},
                          pcs[] = {0, 33, 35, 0x3FFFE, PROFILE_UNKNOWN};
    static char classes[CLASS_COUNT][8];
    uint32_t kept = next_random(seed) % (stack->depth + 1);
    stack->depth = 1 + next_random(seed) % MAX_DEPTH;
    for (uint32_t level = 0; level < stack->depth; level++) {
        if (level < kept && next_random(seed) % 8)
            continue;
        /* Each name comes under ever new serials. */
        uint64_t serial = level < kept ? stack->sampled[level].serial : next_random(seed) % 3000;
        uint32_t name = serial % NAME_COUNT, class = next_random(seed) % (name ? 3 : CLASS_COUNT);
        struct profile_frame *frame = &stack->frames[level];
        *frame = (struct profile_frame){.name = names[name], .kind = name < 4 ? FRAME_SMALLTALK : FRAME_VM};
        stack->sampled[level] = (struct sample_frame){.serial = serial, .frame = frame};
        if (frame->kind != FRAME_SMALLTALK)
            continue;
        snprintf(classes[class], sizeof classes[class], "C%u", class);
        frame->receiver_class = class ? classes[class] : NULL;
        stack->sampled[level].receiver_number = class ? 1 + (class + serial) % CLASS_COUNT : 0;
        frame->block = name < 2 ? 0 : blocks[next_random(seed) % COUNT_OF(blocks)];
        frame->bytecode_pc = next_random(seed) % 2 ? pcs[next_random(seed) % COUNT_OF(pcs)] : next_random(seed) % 200;
        frame->method = 1 + serial % 50;
    }
    return (struct sample){.frames = stack->sampled, .frame_count = stack->depth, .weight = 1};
}

/* The frames as history keeps them. */
static void keep_frames(const struct sample *sample, enum frame_detail details, struct profile_frame *kept)
{
    bool is_innermost = true;
    for (uint32_t level = sample->frame_count; level-- > 0;) {
        bool keeps_pc = is_innermost || !(details & DETAIL_LINE);
        kept[level] =
            sample_frame_with(&sample->frames[level], keeps_pc ? details : (details ^ DETAIL_LINE) | DETAIL_BLOCK);
        is_innermost &= kept[level].kind != FRAME_SMALLTALK;
    }
}

static struct packed_blocks encode_wild(struct block_packer *packer, int count)
{
    struct encoder *encoder = encoder_new(NS_PER_MS);
    encoder_keep_details(encoder, NULL);
    struct packed_blocks blocks = {0};
    AUTO_BUFFER struct buffer recent_names = {0};
    struct wild_stack stack = {0};
    uint64_t seed = 1;
    for (int i = 1; i <= count; i++) {
        struct sample sample = next_wild(&stack, &seed);
        encoder_add(encoder, &sample);
        if (i % 1000 > 1 && i < count)
            continue;
        struct block block = encoder_cut(encoder);
        struct packed_block packed;
        block_pack(packer, &block, &recent_names, &packed);
        ARRAY_PUSH(&blocks.all, packed);
        block_free(&block);
    }
    encoder_free(encoder);
    return blocks;
}

TEST(any_details_come_back_with_any_choice_of_them)
{
    const int count = 20000;
    struct block_packer *packer = block_packer_new();
    struct packed_blocks blocks = encode_wild(packer, count);
    for (enum frame_detail details = 0; details <= DETAIL_ALL; details++) {
        struct decoder decoder;
        decoder_init(&decoder, &blocks, packer);
        decoder.details = details;
        struct wild_stack stack = {0};
        uint64_t seed = 1, read = 0;
        while (decoder_next_block(&decoder)) {
            for (const struct stored_sample *stored; (stored = decoder_next_sample(&decoder)); read++) {
                struct sample sample = next_wild(&stack, &seed);
                struct profile_frame kept[MAX_DEPTH];
                keep_frames(&sample, details, kept);
                assert_int_equal(stored->depth, sample.frame_count);
                for (uint32_t level = 0; level < stored->depth; level++) {
                    struct profile_frame frame = decoder_frame(&decoder, stored->frames[level]);
                    assert_string_equal(frame.name, kept[level].name);
                    assert_string_equal(frame.receiver_class ?: "", kept[level].receiver_class ?: "");
                    assert_int_equal(frame.block, kept[level].block);
                    assert_int_equal(frame.bytecode_pc, kept[level].bytecode_pc);
                    assert_int_equal(frame.method, kept[level].method);
                }
            }
        }
        assert_int_equal(read, count);
        assert_int_equal(decoder.frames.count, 1 + NAME_COUNT);
        decoder_free(&decoder);
    }
    packed_blocks_free(&blocks);
    block_packer_free(packer);
}

/* The bytes are changed before they are packed, so that the checksum does not stop them. The sanitizers judge too. */
TEST(garbled_details_are_read_within_bounds)
{
    struct block_packer *packer = block_packer_new();
    uint64_t seed = 9, damaged = 0;
    for (int round = 0; round < 1000; round++) {
        struct encoder *encoder = encoder_new(NS_PER_MS);
        encoder_keep_details(encoder, NULL);
        struct wild_stack stack = {0};
        for (int i = 0; i < 50; i++) {
            struct sample sample = next_wild(&stack, &seed);
            encoder_add(encoder, &sample);
        }
        struct block block = encoder_cut(encoder);
        encoder_free(encoder);
        struct buffer *bytes = &block.columns[COLUMN_DETAILS];
        bytes->data[next_random(&seed) % bytes->size] = (char)next_random(&seed);

        AUTO_BUFFER struct buffer recent_names = {0};
        struct packed_block packed;
        block_pack(packer, &block, &recent_names, &packed);
        struct packed_blocks blocks = {0};
        ARRAY_PUSH(&blocks.all, packed);
        struct merged_segment merged;
        damaged += !merge_segment(&blocks, LEVEL_MINUTES, &merged);
        block_free(&block);
        packed_blocks_free(&blocks);
        merged_segment_free(&merged);
    }
    assert_true(damaged > 300);
    block_packer_free(packer);
}

static struct profile *query_with(struct fixture *fixture, enum frame_detail details)
{
    struct profile *profile;
    struct history_query all = {.to_ns = UINT64_MAX, .uid = ALICE, .details = details};
    assert_int_equal(store_profile(fixture->store, &all, HISTORY_TIMED, &profile, NULL), 0);
    assert_int_equal(profile->details, details);
    assert_int_equal(profile->has_only_innermost_lines, (details & DETAIL_LINE) != 0);
    return profile;
}

/* A profile's ids of methods are its own, so they are left out of a comparison. */
static struct profile *without_methods(struct profile *profile)
{
    ARRAY_FOREACH (frame, &profile->frames)
        frame->method = 0;
    return profile;
}

static void expect(struct profile *profile, const struct sample *sample, enum frame_detail details)
{
    struct profile_frame kept[512];
    struct sample_frame frames[COUNT_OF(kept)];
    keep_frames(sample, details, kept);
    for (uint32_t level = 0; level < sample->frame_count; level++) {
        struct cog_listing listing = {0};
        if (kept[level].method)
            workload_list(sample->frames[level].code, &listing);
        listing_place_frame(&listing, &kept[level], NULL);
        cog_listing_clear(&listing);
        kept[level].method = 0;
        frames[level].frame = &kept[level];
    }
    struct sample shown = *sample;
    shown.frames = frames;
    add_to_profile(profile, &shown);
}

static void flush_with_listings(struct fixture *fixture)
{
    methods_await(intake_methods(fixture->store->intake), ALL_USERS, monotonic_ns() + MINUTE_NS);
    assert_true(store_flush(fixture->store));
}

STORE_TEST(a_query_gives_the_details_that_it_asks_for_before_and_after_a_merge)
{
    static const enum frame_detail choices[] = {0, DETAIL_RECEIVER, DETAIL_BLOCK, DETAIL_LINE, DETAIL_ALL};
    struct given_sources *given = given_sources_new(workload_list);
    workload_add_details(fixture->workload, given->sources);
    struct vm_info vm = workload_vm(1, ALICE, T0);
    struct profile *expected[COUNT_OF(choices)];
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        expected[i] = profile_new(PROFILE_CPU, RATE_HZ);
    reopen(fixture);
    for (uint64_t n = 1; n <= 900; n++) {
        struct sample sample = workload_sample(fixture->workload, &vm, T0 + n * NS_PER_S / 10);
        intake_add_sample(fixture->store->intake, &sample);
        for (size_t i = 0; i < COUNT_OF(choices); i++)
            expect(expected[i], &sample, choices[i]);
        if (n % 300 == 0)
            flush_with_listings(fixture);
    }
    reopen(fixture);
    given_sources_free(given);

    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        struct profile *profile = query_with(fixture, choices[i]);
        assert_int_equal(profile->labels.count, 0);
        assert_int_equal(profile->sources.count > 0, (choices[i] & DETAIL_LINE) != 0);
        assert_same_samples(without_methods(profile), expected[i], COMPARE_TIMES);
    }
    merge_all(fixture, LEVEL_MINUTES);
    merge_all(fixture, LEVEL_COARSE);
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        assert_same_samples(without_methods(query_with(fixture, choices[i])), expected[i], COMPARE_STACKS);
        profile_free(expected[i]);
    }
}

STORE_TEST(details_do_not_have_a_coarse_window_thin_its_stacks)
{
    struct vm_info vm = workload_vm(1, ALICE, T0);
    fixture->expected = profile_new(PROFILE_CPU, RATE_HZ);
    reopen(fixture);
    uint64_t seed = 1, at_pc_7 = 0;
    for (uint32_t n = 0; n < 20000; n++) {
        char name[32];
        uint32_t method = n % 50 ? 0 : n / 50;
        snprintf(name, sizeof name, "A>>m%u", method);
        struct profile_frame frame = {.name = name, .bytecode_pc = n % 2 ? 7 : 8 + next_random(&seed) % 5000};
        struct sample sample = {&vm, &(struct sample_frame){.serial = method, .frame = &frame}, 1, T0 + n * PERIOD_NS,
                                .weight = 1};
        intake_add_sample(fixture->store->intake, &sample);
        frame.bytecode_pc = 0;
        add_to_profile(fixture->expected, &sample);
    }
    reopen(fixture);
    merge_all(fixture, LEVEL_COARSE);
    struct profile *plain = query_with(fixture, 0), *detailed = query_with(fixture, DETAIL_LINE);
    assert_false(has_note(plain, "thinned"));
    assert_same_samples(plain, fixture->expected, COMPARE_STACKS);
    assert_true(has_note(detailed, "lines were thinned"));
    assert_in_range(detailed->samples.count, 400, 1400);
    ARRAY_FOREACH (sample, &detailed->samples)
        at_pc_7 +=
            detailed->frames.items[detailed->stacks.items[sample->stack].frame].bytecode_pc == 7 ? sample->weight : 0;
    assert_int_equal(at_pc_7, 10000);
    profile_free(detailed);
}

static void assert_details_are_unknown(struct fixture *fixture)
{
    struct profile *profile = query_with(fixture, DETAIL_ALL);
    AUTO_FREE char *note = xasprintf("%llu of these samples were stored by a release that kept no receivers",
                                     (unsigned long long)total_weight(profile));
    assert_true(has_note(profile, note));
    size_t with_smalltalk = 0;
    ARRAY_FOREACH (sample, &profile->samples) {
        uint32_t pc = PROFILE_UNKNOWN;
        for (uint32_t stack = sample->stack; stack; stack = profile->stacks.items[stack].parent) {
            const struct profile_frame *frame = &profile->frames.items[profile->stacks.items[stack].frame];
            if (frame->kind != FRAME_SMALLTALK)
                continue;
            assert_string_equal(frame->receiver_class ?: "", NAME_OF_UNKNOWN_CLASS);
            assert_int_equal(frame->bytecode_pc, pc);
            pc = 0;
        }
        with_smalltalk += pc == 0;
    }
    assert_true(with_smalltalk > 100);
    profile_free(profile);
}

STORE_TEST(samples_of_the_released_format_say_that_their_details_are_unknown)
{
    AUTO_BUFFER struct buffer sql = read_file(RELEASED_STORE);
    run_sql(fixture->path, sql.data);
    reopen(fixture);
    assert_details_are_unknown(fixture);
    merge_all(fixture, LEVEL_COARSE);
    assert_details_are_unknown(fixture);
    struct profile *plain = query_with(fixture, 0);
    assert_false(has_note(plain, "receivers"));
    profile_free(plain);
}

/* Of what a user sees of each sample, in their order. */
static uint64_t digest_of(const struct profile *profile)
{
    AUTO_BUFFER struct buffer seen = {0};
    ARRAY_FOREACH (sample, &profile->samples) {
        for (uint32_t stack = sample->stack; stack; stack = profile->stacks.items[stack].parent) {
            const struct profile_frame *frame = &profile->frames.items[profile->stacks.items[stack].frame];
            const struct profile_source *source = profile_find_source(profile, frame->method);
            buffer_printf(&seen, "%s %s %u %u %u %s;", frame->name, frame->receiver_class ?: "", frame->block,
                          frame->line, frame->bytecode_pc, source && source->text ? source->text : "");
        }
    }
    return stable_hash(seen.data, seen.size);
}

/* Writer and reader share their model, so only stored bytes can show that it has changed. */
STORE_TEST(details_that_were_stored_once_still_read_the_same)
{
    AUTO_BUFFER struct buffer sql = read_file(STORE_WITH_DETAILS);
    run_sql(fixture->path, sql.data);
    reopen(fixture);
    struct profile *profile = query_with(fixture, DETAIL_ALL);
    assert_int_equal(total_weight(profile), 600);
    assert_int_equal(profile->labels.count, 0);
    assert_int_equal(digest_of(profile), 0xDFBFD776D0498A38);
    profile_free(profile);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_and_bits_come_back_whatever_the_odds),
        cmocka_unit_test(any_details_come_back_with_any_choice_of_them),
        cmocka_unit_test(garbled_details_are_read_within_bounds),
        WITH_FIXTURE(a_query_gives_the_details_that_it_asks_for_before_and_after_a_merge),
        WITH_FIXTURE(details_do_not_have_a_coarse_window_thin_its_stacks),
        WITH_FIXTURE(samples_of_the_released_format_say_that_their_details_are_unknown),
        WITH_FIXTURE(details_that_were_stored_once_still_read_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
