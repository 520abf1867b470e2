/* cog/following.h, against a collector that the test plays: for the events that a real VM does not give on request. */
#include "cog/following.h"
#include "tests/unit/unit.h"

#include <string.h>

enum {
    /* The VM's globals, and its spaces. */
    SCAVENGES = 8,
    FULL_COLLECTIONS = 16,
    FIRST_MOBILE = 24,
    LAST_MOBILE = 32,
    MEMORY_MAP = 40,
    EDEN = 0x100,
    PAST = 0x800,
    OLD = 0x1000,
    PERM = 0x2000,
    END = 0x3000,

    MOST_OBJECTS = 8,
};

#define ARRAY_HEADER (2ULL << 56 | 2 << 24 | 51)
#define MARKED (1ULL << 55)
#define PINNED (1ULL << 30)

static u64 memory[END / WORD];
static struct cog_followed followed;
static enum cog_fate told[MOST_OBJECTS];
static bool is_ring_full;

#define AT(address) memory[(address) / WORD]

COG_INLINE bool cog_following_read(u64 *word, u64 address)
{
    *word = address < END ? AT(address) : 0;
    return address < END;
}

COG_INLINE void cog_following_repeat(struct cog_followed *table, u32 limit,
                                     long (*step)(u32 index, struct cog_pass *pass))
{
    for (u32 i = 0; i < limit && !step(i, &(struct cog_pass){table}); i++)
        continue;
}

COG_INLINE bool cog_following_tell(const struct cog_followed *table __attribute__((unused)), u64 id, enum cog_fate fate)
{
    told[id] = is_ring_full ? told[id] : fate;
    return !is_ring_full;
}

static int reset(void **state __attribute__((unused)))
{
    memset(memory, 0, sizeof memory);
    memset(told, 0, sizeof told);
    memset(&followed, 0, sizeof followed);
    followed.collector =
        (struct cog_collector){SCAVENGES, FULL_COLLECTIONS, FIRST_MOBILE, LAST_MOBILE, 0, MEMORY_MAP, WORD};
    followed.old_start = OLD;
    AT(MEMORY_MAP) = MEMORY_MAP;
    AT(MEMORY_MAP + WORD) = PERM;
    is_ring_full = false;
    return 0;
}

static void make(u64 id, u64 oop)
{
    AT(oop) = ARRAY_HEADER;
    cog_start_following(&followed,
                        (struct cog_followed_object){.id = id, .oop = oop, .shape = header_shape(ARRAY_HEADER)});
}

static void forward(u64 oop, u64 target, u64 bits)
{
    AT(target) = AT(oop) | bits;
    AT(oop) = 2ULL << 56 | 7 << 24 | CLASS_INDEX_FORWARDER;
    AT(oop + WORD) = target;
}

/* With at most one survivor. */
static void scavenge(u64 oop, u64 target)
{
    cog_follow_collector(&followed, COG_BEFORE_SCAVENGE);
    if (oop)
        forward(oop, target, 0);
    AT(SCAVENGES)++;
    cog_follow_collector(&followed, COG_AFTER_COLLECTION);
}

static void begin_compaction(void)
{
    cog_follow_collector(&followed, COG_BEFORE_SCAVENGE);
    cog_follow_collector(&followed, COG_BEFORE_COMPACTION);
    AT(LAST_MOBILE) = 0;
}

static void slide(u64 oop, u64 target)
{
    AT(FIRST_MOBILE) = target;
    AT(LAST_MOBILE) = oop;
    AT(oop + WORD) = target;
    cog_follow_collector(&followed, COG_BEFORE_MOVING);
    AT(target) = AT(oop) & ~MARKED;
    AT(oop) = 0;
}

static void end_full_collection(void)
{
    cog_follow_collector(&followed, COG_AFTER_COLLECTION);
    AT(FULL_COLLECTIONS)++;
}

TEST(an_object_is_followed_from_eden_to_its_death_in_old_space)
{
    make(1, EDEN);
    make(2, EDEN + 24);
    scavenge(EDEN, PAST);
    assert_int_equal(told[1], COG_SURVIVED);
    assert_int_equal(told[2], COG_DIED);
    scavenge(PAST, OLD + 240);
    assert_int_equal(told[1], COG_TENURED);

    AT(OLD + 240) |= MARKED;
    begin_compaction();
    slide(OLD + 240, OLD);
    end_full_collection();
    assert_int_equal(told[1], COG_MARKED);

    AT(OLD + 240) = ARRAY_HEADER | MARKED; /* another has its old place */
    begin_compaction();
    end_full_collection();
    assert_int_equal(told[1], COG_DIED);
    assert_int_equal(followed.count, 0);
}

TEST(a_compaction_in_two_passes_moves_each_object_once_and_no_pinned_one)
{
    const u64 places[] = {OLD + 48, OLD + 120, OLD + 240};
    for (u64 i = 0; i < 3; i++) {
        make(i + 1, places[i]);
        AT(places[i]) |= MARKED | (i == 1 ? PINNED : 0);
    }
    begin_compaction();
    slide(places[0], OLD);
    slide(places[2], OLD + 24);
    end_full_collection();
    assert_int_equal(followed.count, 3);
    assert_int_equal(followed.objects[0].oop, OLD);
    assert_int_equal(followed.objects[1].oop, places[1]);
    assert_int_equal(followed.objects[2].oop, OLD + 24);
}

TEST(a_forwarder_that_no_collector_left_is_neither_life_nor_death)
{
    for (u64 id = 1; id <= 4; id++)
        make(id, EDEN + 24 * id);
    make(5, OLD);
    forward(EDEN + 24, EDEN + 240, 0);
    forward(EDEN + 48, OLD + 240, PINNED);
    forward(EDEN + 72, PERM, 0);
    AT(EDEN + 96)++;
    forward(OLD, OLD + 480, MARKED);
    begin_compaction();
    const enum cog_fate expected[] = {
        0, COG_BECAME_ANOTHER, COG_COPIED_TO_PIN, COG_MADE_PERMANENT, COG_RESHAPED, COG_BECAME_ANOTHER};
    assert_memory_equal(told, expected, sizeof expected);
}

TEST(a_missed_scavenge_costs_the_young_and_a_missed_full_collection_all)
{
    make(1, OLD);
    make(2, EDEN);
    AT(SCAVENGES)++;
    scavenge(EDEN, PAST);
    assert_int_equal(told[1], COG_UNJUDGED);
    assert_int_equal(told[2], COG_MISSED_COLLECTION);
    AT(FULL_COLLECTIONS)++;
    scavenge(0, 0);
    assert_int_equal(told[1], COG_MISSED_COLLECTION);
}

TEST(so_does_a_collection_of_which_one_step_was_missed)
{
    make(1, EDEN);
    AT(SCAVENGES)++;
    cog_follow_collector(&followed, COG_AFTER_COLLECTION);
    assert_int_equal(told[1], COG_MISSED_COLLECTION);

    make(2, OLD + 24);
    AT(OLD + 24) |= MARKED;
    begin_compaction();
    AT(LAST_MOBILE) = OLD + 24;
    end_full_collection();
    assert_int_equal(told[2], COG_MISSED_COLLECTION);
}

TEST(the_end_of_a_become_is_no_collection)
{
    make(1, EDEN);
    cog_follow_collector(&followed, COG_AFTER_COLLECTION);
    scavenge(EDEN, PAST);
    assert_int_equal(told[1], COG_SURVIVED);
}

TEST(news_that_found_no_room_is_told_later)
{
    make(1, EDEN);
    make(2, EDEN + 24);
    is_ring_full = true;
    scavenge(EDEN, OLD);
    assert_int_equal(followed.untold, 2);
    is_ring_full = false;
    scavenge(0, 0);
    assert_int_equal(told[1], COG_TENURED);
    assert_int_equal(told[2], COG_DIED);
    assert_int_equal(followed.untold, 0);
}

TEST(a_forecast_place_counts_only_if_an_object_of_that_size_came_to_lie_there)
{
    for (u64 id = 1; id <= 2; id++) {
        AT(OLD + 48 * id) = ARRAY_HEADER | MARKED;
        cog_start_following(&followed, (struct cog_followed_object){
                                           .id = id, .oop = OLD + 48 * id, .shape = 2 + id, .is_expected = true});
        cog_confirm_expected(&followed);
    }
    begin_compaction();
    assert_int_equal(told[1], COG_MARKED);
    assert_int_equal(told[2], COG_OBJECT_NOT_FOUND);
}

TEST(a_forwarder_to_nowhere_is_unreadable)
{
    make(1, EDEN);
    cog_follow_collector(&followed, COG_BEFORE_SCAVENGE);
    forward(EDEN, PAST, 0);
    AT(EDEN + WORD) = END;
    AT(SCAVENGES)++;
    cog_follow_collector(&followed, COG_AFTER_COLLECTION);
    assert_int_equal(told[1], COG_OBJECT_UNREADABLE);
}

TEST(a_full_table_has_room_again_once_objects_have_died)
{
    while (cog_can_follow_more(&followed))
        make(1, EDEN);
    assert_int_equal(followed.count, COG_MAX_FOLLOWED);
    scavenge(0, 0);
    assert_int_equal(followed.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(an_object_is_followed_from_eden_to_its_death_in_old_space, reset),
        cmocka_unit_test_setup(a_compaction_in_two_passes_moves_each_object_once_and_no_pinned_one, reset),
        cmocka_unit_test_setup(a_forwarder_that_no_collector_left_is_neither_life_nor_death, reset),
        cmocka_unit_test_setup(a_missed_scavenge_costs_the_young_and_a_missed_full_collection_all, reset),
        cmocka_unit_test_setup(so_does_a_collection_of_which_one_step_was_missed, reset),
        cmocka_unit_test_setup(the_end_of_a_become_is_no_collection, reset),
        cmocka_unit_test_setup(news_that_found_no_room_is_told_later, reset),
        cmocka_unit_test_setup(a_forecast_place_counts_only_if_an_object_of_that_size_came_to_lie_there, reset),
        cmocka_unit_test_setup(a_forwarder_to_nowhere_is_unreadable, reset),
        cmocka_unit_test_setup(a_full_table_has_room_again_once_objects_have_died, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
