#include "tests/unit/profile/build_profile.h"
#include "util/clock.h"

#include <cjson/cJSON.h>
#include <errno.h>

#define START (1772334000 * NS_PER_S)

static cJSON *field(const cJSON *object, const char *name)
{
    cJSON *found = cJSON_GetObjectItemCaseSensitive(object, name);
    assert_non_null(found);
    return found;
}

static cJSON *parsed(const struct profile *profile, const char *format, struct format_options options)
{
    AUTO_FREE char *text = written(profile, format, options);
    cJSON *json = cJSON_Parse(text);
    assert_non_null(json);
    return json;
}

/* Checks that one lane's events nest and never go back in time; returns the seconds spent in `name`. */
static double seconds_in_trace(const struct profile *profile, const char *name)
{
    cJSON *trace = parsed(profile, "chrometrace", (struct format_options){0});
    const cJSON *event, *open[16] = {0};
    size_t depth = 0;
    double last_us = 0, total_us = 0;
    cJSON_ArrayForEach (event, field(trace, "traceEvents")) {
        char phase = field(event, "ph")->valuestring[0];
        double at_us = field(event, "ts")->valuedouble;
        assert_true(at_us >= last_us);
        last_us = at_us;
        if (phase == 'B')
            open[depth++] = event;
        if (phase == 'E' && depth-- > 0) {
            assert_string_equal(field(event, "name")->valuestring, field(open[depth], "name")->valuestring);
            if (strcmp(field(event, "name")->valuestring, name) == 0)
                total_us += at_us - field(open[depth], "ts")->valuedouble;
        }
    }
    assert_int_equal(depth, 0);
    cJSON_Delete(trace);
    return total_us / 1e6;
}

static double seconds_in_speedscope(const struct profile *profile)
{
    cJSON *file = parsed(profile, "speedscope", (struct format_options){0});
    const cJSON *lane = field(file, "profiles")->child, *weight;
    assert_string_equal(field(lane, "unit")->valuestring, "nanoseconds");
    double ns = 0;
    cJSON_ArrayForEach (weight, field(lane, "weights"))
        ns += weight->valuedouble;
    assert_true(ns == field(lane, "endValue")->valuedouble);
    cJSON_Delete(file);
    return ns / NS_PER_S;
}

TEST(five_seconds_are_five_seconds_at_any_rate_and_in_any_order)
{
    static const uint32_t rates[] = {1, 97, 1999};
    static const char *const stacks[] = {"main|a", "main|a|b", "main|b|a|b", "main"};
    uint64_t seed = 2;
    for (size_t r = 0; r < COUNT_OF(rates); r++) {
        struct profile *profile = profile_new(PROFILE_CPU, rates[r]);
        uint64_t period_ns = NS_PER_S / rates[r];
        for (uint32_t i = 0; i < 5 * rates[r]; i++) {
            struct profile_sample sample = {.time_ns = START + i * period_ns + next_random(&seed) % (3 * period_ns),
                                            .stack = stack_of(profile, stacks[next_random(&seed) % COUNT_OF(stacks)]),
                                            .weight = 1};
            profile_add_sample(profile, &sample);
        }
        assert_float_equal(seconds_in_trace(profile, "main"), 5, 1e-4);
        assert_float_equal(seconds_in_speedscope(profile), 5, 1e-4);
        profile_free(profile);
    }
}

TEST(a_pause_is_a_gap_in_a_trace_and_late_samples_find_their_place)
{
    struct profile *profile = profile_new(PROFILE_CPU, 100);
    static const uint64_t times_ms[] = {1000, 10, 0};
    for (size_t i = 0; i < COUNT_OF(times_ms); i++) {
        struct profile_sample sample = {.time_ns = START + times_ms[i] * NS_PER_MS, .weight = 1};
        sample.stack = stack_of(profile, "a");
        profile_add_sample(profile, &sample);
    }
    cJSON *trace = parsed(profile, "chrometrace", (struct format_options){0});
    static const int expected_us[] = {0, 0, 0, 20000, 1000000, 1010000};
    assert_int_equal(cJSON_GetArraySize(field(trace, "traceEvents")), COUNT_OF(expected_us));
    for (size_t i = 0; i < COUNT_OF(expected_us); i++)
        assert_int_equal(field(cJSON_GetArrayItem(field(trace, "traceEvents"), (int)i), "ts")->valueint,
                         expected_us[i]);
    cJSON_Delete(trace);
    profile_free(profile);
}

static int count_in_speedscope(const struct profile *profile, struct format_options options, bool of_frames)
{
    cJSON *file = parsed(profile, "speedscope", options);
    int count = cJSON_GetArraySize(of_frames ? field(field(file, "shared"), "frames") : field(file, "profiles"));
    cJSON_Delete(file);
    return count;
}

TEST(options_split_lanes_and_lines)
{
    struct profile *profile = profile_new(PROFILE_CPU, 100);
    for (uint32_t i = 0; i < 4; i++) {
        struct profile_frame frame = {.name = "interpret", .file = "/src/cointerp.c", .line = 1 + i, .kind = FRAME_VM};
        struct profile_track track = {.pid = 1, .tid = 1 + i % 2, .priority = 40 + i};
        profile_add_sample(profile, &(struct profile_sample){
                                        .stack = profile_stack_id(profile, 0, profile_frame_id(profile, &frame)),
                                        .track = profile_track_id(profile, &track),
                                        .weight = 1,
                                    });
    }
    assert_int_equal(count_in_speedscope(profile, (struct format_options){0}, false), 2);
    assert_int_equal(count_in_speedscope(profile, (struct format_options){.by = {{GROUP_PROCESS}, 1}}, false), 4);
    assert_int_equal(count_in_speedscope(profile, (struct format_options){0}, true), 4);
    assert_int_equal(count_in_speedscope(profile, (struct format_options){.no_line_numbers = true}, true), 1);

    AUTO_FREE char *brief = written(profile, "speedscope", (struct format_options){0});
    AUTO_FREE char *full = written(profile, "speedscope", (struct format_options){.full_filenames = true});
    AUTO_FREE char *graph = written(profile, "flamegraph", (struct format_options){0});
    assert_non_null(strstr(brief, "\"file\":\"cointerp.c\",\"line\":2"));
    assert_non_null(strstr(full, "\"file\":\"/src/cointerp.c\""));
    assert_non_null(strstr(graph, "<title>interpret (4 samples, 100.00%)</title>"));
    assert_null(strstr(graph, "cointerp.c:"));
    profile_free(profile);
}

TEST(no_format_recurses_or_hides_a_write_error)
{
    struct profile *profile = profile_new(PROFILE_CPU, 100);
    uint32_t stack = PROFILE_EMPTY_STACK, frame = profile_frame_id(profile, &(struct profile_frame){.name = "a"});
    for (int depth = 0; depth < 200000; depth++)
        stack = profile_stack_id(profile, stack, frame);
    profile_add_sample(profile, &(struct profile_sample){.stack = stack, .weight = 1});
    for (size_t i = 0; i < format_count; i++) {
        FILE *sink = fopen("/dev/null", "we"), *full = fopen("/dev/full", "we");
        assert_int_equal(format_write(&formats[i], profile, &(struct format_options){0}, sink, NULL), 0);
        assert_int_equal(format_write(&formats[i], profile, &(struct format_options){0}, full, NULL), -ENOSPC);
        fclose(sink);
        fclose(full);
    }
    profile_free(profile);
}

TEST(the_longest_ending_chooses_the_format)
{
    assert_string_equal(format_by_path("a.SVG")->name, "flamegraph");
    assert_string_equal(format_by_path("a.json.gz")->name, "speedscope");
    assert_string_equal(format_by_path("a.trace.json")->name, "chrometrace");
    assert_null(format_by_path("svg"));
    assert_null(format_by_name("svg", NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(five_seconds_are_five_seconds_at_any_rate_and_in_any_order),
        cmocka_unit_test(a_pause_is_a_gap_in_a_trace_and_late_samples_find_their_place),
        cmocka_unit_test(options_split_lanes_and_lines),
        cmocka_unit_test(no_format_recurses_or_hides_a_write_error),
        cmocka_unit_test(the_longest_ending_chooses_the_format),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
