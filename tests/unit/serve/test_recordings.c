/* Targets and the life of recordings. The VMs are scripted, but their pids are those of real child processes. */
#include "tests/unit/unit.h"

#include "daemon/host/stated_limits.h"
#include "daemon/record/notes.h"
#include "daemon/record/recordings.h"
#include "daemon/serve/target_parameters.h"
#include "tests/unit/serve/scripted_engine.h"
#include "util/buffer.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

enum {
    ADA = 70001,
    BOB = 70002,
    /* Above the kernel's highest pid. */
    PID_A = 5000001,
    PID_B,
    PID_C,
};

static struct recording_source source;
static struct recordings *recordings;
static struct error error;
static uint32_t child;

static void use_limits(uint64_t abandoned_after_ms, uint64_t bytes_per_user, uint64_t bytes)
{
    recordings_free(recordings);
    struct limit *limit = accounts_edit_limit(source.accounts, RESOURCE_RECORDED_BYTES);
    limit->per_user = bytes_per_user;
    limit->total = bytes;
    recordings = recordings_new(&source, abandoned_after_ms * NS_PER_MS);
}

static int set_up(void **state __attribute__((unused)))
{
    child = fork();
    if (child == 0) {
        alarm(60);
        pause();
    }
    source = (struct recording_source){
        .engine = scripted_engine_new(), .accounts = accounts_new(), .labels = "env=test,app=none", .host = "here"};
    use_limits(60000, 1 << 30, 1 << 30);
    return 0;
}

static void end_child(void)
{
    if (child && kill((pid_t)child, SIGKILL) == 0)
        waitpid((pid_t)child, NULL, 0);
    child = 0;
}

static int tear_down(void **state __attribute__((unused)))
{
    scripted_engine_stall(source.engine, 0);
    recordings_free(recordings);
    recordings = NULL;
    assert_int_equal(scripted_engine_sink_count(source.engine), 0);
    engine_free(source.engine);
    accounts_free(source.accounts);
    end_child();
    return 0;
}

static struct vm_info put(const char *id, struct vm_info vm)
{
    snprintf(vm.id, sizeof vm.id, "%s", id);
    vm.started_ns = unix_ns();
    while (vm.ancestors[vm.ancestor_count])
        vm.ancestor_count++;
    scripted_engine_put(source.engine, &vm);
    return vm;
}

static void end(struct vm_info vm)
{
    vm.ended_ns = unix_ns();
    scripted_engine_put(source.engine, &vm);
}

static int try_start(struct recording **recording, struct caller caller, uint64_t duration_ms, const char *form)
{
    struct parameters parameters = {0};
    AUTO_TARGET struct target target = {0};
    assert_int_equal(parameters_add_body(&parameters, form, strlen(form), &error), 0);
    assert_int_equal(target_require(&target, &parameters, &caller, &error), 0);
    parameters_free(&parameters);
    struct recording_options options = {.rate_hz = 100, .duration_ns = duration_ms * NS_PER_MS};
    return recordings_start(recordings, recording, &target, &options, KEPT_BY_ID, &error);
}

/* As root, and with the child as the calling process. `form` may hold the child's pid as %u. */
static struct recording *start(const char *form)
{
    char text[128];
    snprintf(text, sizeof text, form, child);
    struct recording *recording = NULL;
    assert_int_equal(try_start(&recording, (struct caller){.pid = child}, 0, text), 0);
    return recording;
}

static struct recording *start_as(uint32_t uid)
{
    struct recording *recording = NULL;
    assert_int_equal(try_start(&recording, (struct caller){.uid = uid}, 0, "all=1"), 0);
    return recording;
}

static void assert_vms(struct recording *recording, const char *expected)
{
    struct recording_progress progress;
    recording_progress(recording, &progress);
    AUTO_BUFFER struct buffer ids = {0};
    buffer_append_text(&ids, "");
    ARRAY_FOREACH (vm, &progress.vms)
        buffer_printf(&ids, "%s%s", ids.size ? " " : "", vm->id);
    ARRAY_FREE(&progress.vms);
    assert_string_equal(ids.data, expected);
}

static struct recording_progress progress_of(struct recording *recording)
{
    struct recording_progress progress;
    recording_progress(recording, &progress);
    ARRAY_FREE(&progress.vms);
    return progress;
}

/* Without a call that would do the housekeeper's work for it. */
static enum stop_reason wait_for_stop(struct recording *recording)
{
    for (int tries = 0; tries < 2000 && progress_of(recording).stop_reason == NOT_STOPPED; tries++)
        usleep(10000);
    return progress_of(recording).stop_reason;
}

TEST(a_pid_keeps_its_recording_across_exec_but_not_across_reuse)
{
    uint32_t pid = child;
    struct vm_info first = put("first", (struct vm_info){.pid = pid});
    AUTO_RECORDING struct recording *recording = start("pid=%u");
    end(first);
    assert_true(recording_advance(recording));
    struct vm_info second = put("second", (struct vm_info){.pid = pid});

    end_child();
    assert_true(recording_advance(recording));
    put("stranger", (struct vm_info){.pid = pid});
    end(second);
    assert_int_equal(wait_for_stop(recording), STOP_TARGET_ENDED);
    assert_true(progress_of(recording).target_ended);
    assert_vms(recording, "first second");
}

TEST(a_launcher_stands_for_its_topmost_vms)
{
    AUTO_RECORDING struct recording *all_below = start("pid=%u&subprocesses=1");
    AUTO_RECORDING struct recording *launched = start("launched=1");
    put("top", (struct vm_info){.pid = PID_A, .ancestors = {9, child, PID_C}, .vm_ancestor = PID_C});
    put("below", (struct vm_info){.pid = PID_B, .ancestors = {PID_A, 9, child}, .vm_ancestor = PID_A});
    put("above", (struct vm_info){.pid = PID_C});
    assert_vms(all_below, "top below");
    assert_vms(launched, "top");
}

TEST(a_vm_is_recorded_without_its_children_unless_asked)
{
    put("own", (struct vm_info){.pid = child});
    AUTO_RECORDING struct recording *by_pid = start("pid=%u");
    AUTO_RECORDING struct recording *by_id = start("vm=own");
    AUTO_RECORDING struct recording *with_children = start("vm=own&subprocesses=1");
    put("forked", (struct vm_info){.pid = PID_A, .ancestors = {child}, .vm_ancestor = child});
    assert_vms(by_pid, "own");
    assert_vms(by_id, "own");
    assert_vms(with_children, "own forked");
}

TEST(vms_from_before_the_launch_or_the_launcher_are_left_out)
{
    /* The test's parent is older than the child, so the ancestor that it claims was an earlier holder of that pid. */
    struct vm_info old = put("old", (struct vm_info){.pid = getppid(), .ancestors = {child}});
    AUTO_RECORDING struct recording *launched = start("launched=1");
    AUTO_RECORDING struct recording *below = start("pid=%u&subprocesses=1");
    scripted_engine_put(source.engine, &old);
    assert_vms(launched, "");
    assert_vms(below, "");
}

TEST(images_and_labels_match_later_vms_too)
{
    AUTO_RECORDING struct recording *by_name = start("image=Shop*.image");
    AUTO_RECORDING struct recording *by_path = start("image=/srv/[x]/Shop.image");
    AUTO_RECORDING struct recording *by_labels = start("label=env=test&label=app=shop");
    AUTO_RECORDING struct recording *overridden = start("label=app=none");
    AUTO_RECORDING struct recording *both = start("label=app=shop&image=*/Mail.image");
    put("a", (struct vm_info){.pid = PID_A, .image = "/srv/[x]/Shop.image", .labels = "junk, app = shop,=,"});
    put("b", (struct vm_info){.pid = PID_B, .image = "/srv/Shop2.image"});
    put("c", (struct vm_info){.pid = PID_C, .image = "/Shop/Mail.image", .labels = "app=shop,env=test2"});
    assert_vms(by_name, "a b");
    assert_vms(by_path, "a");
    assert_vms(by_labels, "a");
    assert_vms(overridden, "b");
    assert_vms(both, "c");
}

TEST(a_vm_that_changes_hands_stops_showing)
{
    struct vm_info vm = put("a", (struct vm_info){.pid = PID_A, .uid = ADA});
    put("b", (struct vm_info){.pid = PID_B, .uid = BOB});
    AUTO_RECORDING struct recording *recording = start_as(ADA);
    scripted_engine_sample(source.engine, "a", 1, 0);
    scripted_engine_sample(source.engine, "b", 1, 0);
    vm.uid = 0;
    scripted_engine_put(source.engine, &vm);
    scripted_engine_sample(source.engine, "a", 1, 0);
    assert_vms(recording, "a");
    assert_int_equal(progress_of(recording).counts.taken, 1);
}

TEST(an_unsupported_vm_is_refused_with_its_reason)
{
    put("a", (struct vm_info){.pid = child, .status = VM_UNSUPPORTED, .reason = "it is 32-bit"});
    struct recording *recording;
    assert_int_equal(try_start(&recording, (struct caller){0}, 0, "vm=a"), -ENOTSUP);
    assert_non_null(strstr(error.message, "it is 32-bit"));
    assert_int_equal(recordings_count(recordings, &(struct caller){0}), 0);
}

TEST(a_profile_has_counts_times_and_labels)
{
    put("a", (struct vm_info){.pid = PID_A, .labels = "app=shop,note=all is well"});
    AUTO_RECORDING struct recording *recording = start_as(0);
    static const uint16_t flags[] = {0, SAMPLE_LOST, SAMPLE_INCOMPLETE, SAMPLE_INCOMPLETE | SAMPLE_TRUNCATED};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        scripted_engine_sample(source.engine, "a", 1, flags[i]);
    assert_null(recording_profile(recording));
    recording_stop(recording, STOP_REQUEST);

    struct recording_progress progress = progress_of(recording);
    struct sample_counts expected = {.taken = 3, .lost = 1, .incomplete = 2, .truncated = 1};
    assert_memory_equal(&progress.counts, &expected, sizeof expected);
    const struct profile *profile = recording_profile(recording);
    assert_string_equal(profile->host, "here");
    assert_int_equal(profile->end_ns - profile->start_ns, progress.elapsed_ns);
    AUTO_BUFFER struct buffer labels = {0};
    ARRAY_FOREACH (label, &profile->labels)
        buffer_printf(&labels, "%s=%s;", label->key, label->value);
    assert_string_equal(labels.data, "env=test;app=shop;vm_note=all is well;");
}

TEST(samples_after_the_duration_are_left_out)
{
    put("a", (struct vm_info){.pid = PID_A});
    AUTO_RECORDING struct recording *recording = NULL;
    assert_int_equal(try_start(&recording, (struct caller){0}, 1, "all=1"), 0);
    usleep(2000);
    scripted_engine_sample(source.engine, "a", 1, 0);
    assert_int_equal(wait_for_stop(recording), STOP_DURATION);
    assert_int_equal(progress_of(recording).counts.taken, 0);
    assert_int_equal(progress_of(recording).elapsed_ns, NS_PER_MS);
}

TEST(an_abandoned_recording_expires_but_not_before_its_duration)
{
    use_limits(1, 1 << 30, 1 << 30);
    const struct caller root = {0};
    AUTO_RECORDING struct recording *timed = NULL;
    assert_int_equal(try_start(&timed, root, 60000, "all=1"), 0);
    AUTO_RECORDING struct recording *abandoned = start_as(0);
    for (int tries = 0; tries < 2000 && recordings_count(recordings, &root) > 1; tries++)
        usleep(10000);
    assert_null(recordings_find(recordings, recording_id(abandoned), &root));
    AUTO_RECORDING struct recording *found = recordings_find(recordings, recording_id(timed), &root);
    assert_ptr_equal(found, timed);
    assert_int_equal(scripted_engine_sink_count(source.engine), 1);
}

static void wait_for_count(const struct caller *caller, uint32_t count)
{
    for (int tries = 0; tries < 2000 && recordings_count(recordings, caller) > count; tries++)
        usleep(10000);
    assert_int_equal(recordings_count(recordings, caller), count);
}

TEST(a_stopped_recording_stays_longer_but_gives_way_to_new_ones)
{
    use_limits(2000, 1 << 30, 1 << 30);
    const struct caller ada = {.uid = ADA};
    AUTO_RECORDING struct recording *stopped = start_as(ADA);
    recording_stop(stopped, STOP_REQUEST);
    AUTO_RECORDING struct recording *running = start_as(ADA);
    wait_for_count(&ada, 1);
    assert_null(recordings_find(recordings, recording_id(running), &ada));

    for (int i = 0; i < LIMIT_RECORDINGS_PER_USER / 4; i++) {
        AUTO_RECORDING struct recording *timed = NULL;
        assert_int_equal(try_start(&timed, ada, 60000, "all=1"), 0);
    }
    wait_for_count(&ada, LIMIT_RECORDINGS_PER_USER / 4);
    assert_null(recordings_find(recordings, recording_id(stopped), &ada));
}

TEST(notes_name_eight_vms_and_those_that_ended_first)
{
    AUTO_RECORDING struct recording *recording = start_as(0);
    usleep(1000);
    struct vm_info last = {0};
    for (uint32_t i = 0; i < 10; i++) {
        AUTO_FREE char *id = xasprintf("vm-%u", i);
        last = put(id, (struct vm_info){.pid = PID_A + i, .image = "/srv/Shop.image"});
    }
    end(last);
    usleep(1000);
    struct recording_progress progress;
    recording_progress(recording, &progress);
    AUTO_NOTES note_list notes = notes_of_recording(&progress, &(struct caller){0}, 0);
    ARRAY_FREE(&progress.vms);
    assert_int_equal(notes.count, 9);
    assert_non_null(strstr(notes.items[0], "VM Shop.image (pid 5000010) started at "));
    assert_non_null(strstr(notes.items[0], " and ended at "));
    assert_string_equal(notes.items[8], "2 more VMs started or ended.");
}

TEST(memory_stops_only_the_user_who_took_it)
{
    use_limits(60000, 100000, 1 << 30);
    put("a", (struct vm_info){.pid = PID_A, .uid = ADA});
    put("b", (struct vm_info){.pid = PID_B, .uid = BOB});
    AUTO_RECORDING struct recording *modest = start_as(BOB);
    struct recording *greedy = start_as(ADA);
    scripted_engine_sample(source.engine, "b", 10, 0);
    scripted_engine_sample(source.engine, "a", 5000, 0);
    assert_int_equal(wait_for_stop(greedy), STOP_LIMIT);
    assert_int_equal(recording_profile(greedy)->samples.count, 1);
    assert_true(recording_advance(modest));

    struct recording *refused;
    assert_int_equal(try_start(&refused, (struct caller){.uid = ADA}, 0, "all=1"), -EDQUOT);
    recordings_remove(recordings, greedy);
    recording_unref(greedy);
    recording_unref(start_as(ADA));
}

TEST(a_recording_that_is_slow_to_stop_holds_up_no_other_users)
{
    AUTO_RECORDING struct recording *stalled = NULL;
    AUTO_RECORDING struct recording *other = NULL;
    scripted_engine_stall(source.engine, ADA);
    assert_int_equal(try_start(&stalled, (struct caller){.uid = ADA}, 1, "all=1"), 0);
    assert_int_equal(try_start(&other, (struct caller){.uid = BOB}, 300, "all=1"), 0);
    assert_int_equal(wait_for_stop(other), STOP_DURATION);
    assert_int_equal(scripted_engine_sink_count(source.engine), 1);
    scripted_engine_stall(source.engine, 0);
    assert_int_equal(wait_for_stop(stalled), STOP_DURATION);
}

TEST(users_cannot_take_the_places_of_root)
{
    struct recording *refused;
    for (uint32_t i = 0; i < LIMIT_RECORDINGS; i++)
        recording_unref(start_as(ADA + i / LIMIT_RECORDINGS_PER_USER));
    assert_int_equal(try_start(&refused, (struct caller){.uid = ADA - 1}, 0, "all=1"), -EDQUOT);
    recording_unref(start_as(0));
}

#define CASE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_pid_keeps_its_recording_across_exec_but_not_across_reuse),
        CASE(a_launcher_stands_for_its_topmost_vms),
        CASE(a_vm_is_recorded_without_its_children_unless_asked),
        CASE(vms_from_before_the_launch_or_the_launcher_are_left_out),
        CASE(images_and_labels_match_later_vms_too),
        CASE(a_vm_that_changes_hands_stops_showing),
        CASE(an_unsupported_vm_is_refused_with_its_reason),
        CASE(a_profile_has_counts_times_and_labels),
        CASE(samples_after_the_duration_are_left_out),
        CASE(an_abandoned_recording_expires_but_not_before_its_duration),
        CASE(a_stopped_recording_stays_longer_but_gives_way_to_new_ones),
        CASE(notes_name_eight_vms_and_those_that_ended_first),
        CASE(memory_stops_only_the_user_who_took_it),
        CASE(a_recording_that_is_slow_to_stop_holds_up_no_other_users),
        CASE(users_cannot_take_the_places_of_root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
