/* What a recording makes of the fates that it hears. */
#include "daemon/model/marker_frames.h"
#include "daemon/record/survivors.h"
#include "tests/unit/unit.h"

static const struct vm_info vms[] = {{.id = "vm-a"}, {.id = "vm-b"}};

struct scene {
    struct survival survival;
    struct survivors survivors;
    struct gatherer *gatherer;
};

static void begin(struct scene *scene)
{
    *scene =
        (struct scene){.survivors.survival = &scene->survival, .gatherer = gatherer_new(PROFILE_RETAINED, 0, false)};
}

static void allocate(struct scene *scene, size_t vm, uint64_t id, uint64_t bytes, enum cog_fate fate)
{
    struct sample_frame frame = lost_frame();
    survivors_add(
        &scene->survivors, scene->gatherer,
        &(struct sample){
            .vm = &vms[vm], .frames = &frame, .frame_count = 1, .weight = bytes, .object_id = id, .fate = fate});
}

static uint64_t finish(struct scene *scene)
{
    survivors_move(&scene->survivors, scene->gatherer);
    struct profile *profile = gatherer_finish(scene->gatherer);
    uint64_t total = 0;
    ARRAY_FOREACH (sample, &profile->samples)
        total += sample->weight;
    profile_free(profile);
    assert_int_equal(total, survival_alive_bytes(&scene->survival));
    return total;
}

TEST(only_what_a_collection_found_alive_is_in_the_profile_and_the_notes_have_the_rest)
{
    struct scene scene;
    begin(&scene);
    for (enum cog_fate fate = COG_UNJUDGED; fate <= COG_BECAME_ANOTHER; fate++) {
        allocate(&scene, 0, 1 + fate, 1 << fate, COG_UNJUDGED);
        survivors_note_fate(&scene.survivors, &vms[0], 1 + fate, fate);
    }
    allocate(&scene, 0, 0, 1000, COG_NO_ROOM_TO_FOLLOW);
    survivors_note_fate(&scene.survivors, &vms[0], 99, COG_MARKED);
    assert_int_equal(finish(&scene), 2 + 4 + 8);

    AUTO_NOTES note_list notes = {0};
    survival_list_notes(&scene.survival, &notes);
    assert_int_equal(notes.count, 5);
    assert_string_equal(notes.items[0], "Of about 1,063 bytes allocated, 14 are alive (3 samples) and 16 have died.");
    assert_non_null(strstr(notes.items[3], "at the last full collection, and may have died since"));
    assert_string_equal(notes.items[4], "1,032 bytes could not be followed, and are left out: 32 replaced by become:; "
                                        "1,000 allocated while the table of followed objects was full.");
}

TEST(doubt_about_one_vm_spares_the_others)
{
    struct scene scene;
    begin(&scene);
    for (uint64_t id = 1; id <= 6; id++) {
        allocate(&scene, id % 2, id, id % 2 ? 100 : 1, COG_UNJUDGED);
        survivors_note_fate(&scene.survivors, &vms[id % 2], id, COG_TENURED);
    }
    survivors_note_fate(&scene.survivors, &vms[1], 0, COG_NEWS_LOST);
    survivors_note_fate(&scene.survivors, &vms[0], 6, COG_DIED);
    assert_int_equal(finish(&scene), 2);
    assert_int_equal(scene.survival.bytes[COG_NEWS_LOST], 300);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_a_collection_found_alive_is_in_the_profile_and_the_notes_have_the_rest),
        cmocka_unit_test(doubt_about_one_vm_spares_the_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
