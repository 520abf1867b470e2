/* Follows objects through Spur's collections, from the entries of four of the VM's functions. The VM's thread stands
 * still meanwhile, and is the only one that changes the table.
 *
 * It is compiled into the kernel programs, in the verifier's shape (cog/walk/state.h), and as plain C for its tests. An
 * object is taken for alive or dead only on the collector's own word, and only while its header is as it was. */
#pragma once

#include "cog/followed.h"
#include "cog/layout.h"

struct cog_pass {
    struct cog_followed *table;
};

/* On failure it returns false. */
COG_INLINE bool cog_following_read(u64 *word, u64 address);
/* Calls `step` until it returns 1, and at most `limit` times. */
COG_INLINE void cog_following_repeat(struct cog_followed *table, u32 limit,
                                     long (*step)(u32 index, struct cog_pass *pass));
/* Returns whether the news was sent. If not, it is offered again in the next pass. */
COG_INLINE bool cog_following_tell(const struct cog_followed *table, u64 id, enum cog_fate fate);

COG_INLINE u64 cog_following_word(u64 address)
{
    u64 word = 0;
    return cog_following_read(&word, address) ? word : 0;
}

COG_INLINE bool is_followed(const struct cog_followed_object *object)
{
    return object->fate < COG_DIED;
}

COG_INLINE bool is_young_address(const struct cog_followed *table, u64 oop)
{
    return oop < table->old_start;
}

COG_INLINE enum cog_fate fate_of_forwarder(const struct cog_followed *table, u64 oop)
{
    u64 target = cog_following_word(slot_address(oop, 0));
    u64 map = cog_following_word(table->collector.memory_map);
    u64 perm_start = map ? cog_following_word(map + table->collector.perm_start_offset) : 0;
    if (perm_start && is_pointer(target) && target >= perm_start)
        return COG_MADE_PERMANENT;
    return is_pointer(target) && header_is_pinned(cog_following_word(target)) ? COG_COPIED_TO_PIN : COG_BECAME_ANOTHER;
}

/* The object's header if it is as it was. Otherwise 0, and the object is given up. */
COG_INLINE u64 intact_header(const struct cog_followed *table, struct cog_followed_object *object)
{
    u64 header = 0;
    if (!cog_following_read(&header, object->oop))
        object->fate = COG_OBJECT_UNREADABLE;
    else if (header_class_index(header) == CLASS_INDEX_FORWARDER)
        object->fate = fate_of_forwarder(table, object->oop);
    else if (header_shape(header) != object->shape)
        object->fate = COG_RESHAPED;
    return is_followed(object) ? header : 0;
}

/* Looks whether an object of the expected size has come to lie in the chunk that the allocator was about to take. */
COG_INLINE void confirm_place(struct cog_followed_object *object)
{
    u64 bytes = (u64)object->shape * WORD, first = cog_following_word(object->oop);
    bool has_overflow = header_slots(first) == OVERFLOW_SLOTS;
    object->oop += has_overflow ? WORD : 0;
    u64 header = has_overflow ? cog_following_word(object->oop) : first;
    u64 found = has_overflow ? 2 * WORD + overflow_slots(first) * WORD : bytes_of_small_object(header);
    object->is_expected = false;
    object->shape = header_shape(header);
    if (!header_class_index(header) || found != bytes)
        object->fate = COG_OBJECT_NOT_FOUND;
}

/* The scavenger leaves a forwarder in the place of each survivor, and does not touch the dead. It may use a forwarder's
 * format and hash for its own lists. */
COG_INLINE void judge_scavenged(const struct cog_followed *table, struct cog_followed_object *object)
{
    u64 header = 0, target = 0;
    if (!cog_following_read(&header, object->oop) || !cog_following_read(&target, slot_address(object->oop, 0))) {
        object->fate = COG_OBJECT_UNREADABLE;
    } else if (header_class_index(header) != CLASS_INDEX_FORWARDER) {
        object->fate = header_shape(header) == object->shape ? COG_DIED : COG_RESHAPED;
    } else {
        object->oop = target;
        if (intact_header(table, object))
            object->fate = is_young_address(table, target) ? COG_SURVIVED : COG_TENURED;
    }
}

COG_INLINE void judge_by_mark(const struct cog_followed *table, struct cog_followed_object *object)
{
    u64 header = intact_header(table, object);
    if (header)
        object->fate = header_is_marked(header) ? COG_MARKED : COG_DIED;
}

/* The compactor has put the future address of each mobile object into its first slot. */
COG_INLINE void move_as_planned(const struct cog_followed *table, struct cog_followed_object *object)
{
    if (object->oop < table->first_mobile || object->oop > table->last_mobile)
        return;
    u64 header = intact_header(table, object);
    if (!header || header_is_pinned(header))
        return;
    u64 target = cog_following_word(slot_address(object->oop, 0));
    if (!is_pointer(target) || target < table->first_mobile || target > object->oop)
        object->fate = COG_OBJECT_UNREADABLE;
    object->oop = target;
}

COG_INLINE void examine_object(const struct cog_followed *table, struct cog_followed_object *object)
{
    u32 tasks = table->tasks;
    if (is_young_address(table, object->oop) ? tasks & COG_DROP_YOUNG : tasks & COG_DROP_OLD)
        object->fate = COG_MISSED_COLLECTION;
    else if (object->is_expected)
        confirm_place(object);
    else if (is_young_address(table, object->oop) && tasks & COG_CHECK_YOUNG)
        intact_header(table, object);
    else if (is_young_address(table, object->oop) && tasks & COG_JUDGE_YOUNG)
        judge_scavenged(table, object);

    if (!is_followed(object) || is_young_address(table, object->oop))
        return;
    if (tasks & COG_JUDGE_OLD)
        judge_by_mark(table, object);
    else if (tasks & COG_MOVE_OLD)
        move_as_planned(table, object);
}

COG_INLINE struct cog_followed_object *followed_at(struct cog_followed *table, u64 index)
{
    index &= COG_MAX_FOLLOWED - 1;
    __asm__ volatile("" : "+r"(index));
    return &table->objects[index];
}

/* Examines one object, and closes the gaps of those that are done with. */
static long pass_object(u32 index, struct cog_pass *pass)
{
    struct cog_followed *table = pass->table;
    struct cog_followed_object object = *followed_at(table, (u64)table->pass_start + index);
    if (is_followed(&object))
        examine_object(table, &object);
    if (object.fate != object.told && cog_following_tell(table, object.id, object.fate))
        object.told = object.fate;
    bool is_told = object.fate == object.told;
    table->untold += !is_told;
    if (is_told && !is_followed(&object))
        return 0;
    if (is_told && table->settled == table->kept && !is_young_address(table, object.oop))
        table->settled++;
    *followed_at(table, table->kept++) = object;
    return 0;
}

COG_ROUTINE int cog_run_pass(struct cog_followed *table, u32 tasks)
{
    if (!table)
        return 0;
    table->tasks = tasks;
    table->settled = tasks & (COG_DROP_OLD | COG_JUDGE_OLD | COG_MOVE_OLD) ? 0 : table->settled;
    table->pass_start = table->kept = table->settled;
    table->untold = 0;
    u32 count = table->count - table->pass_start;
    cog_following_repeat(table, count < COG_MAX_FOLLOWED ? count : COG_MAX_FOLLOWED, pass_object);
    table->count = table->kept;
    return 0;
}

/* Gives up the objects that a collection may have moved unseen. Call it between collections, or as one begins. */
COG_INLINE void cog_check_counts(struct cog_followed *table, u64 scavenges, u64 full_collections)
{
    u32 tasks = full_collections != table->full_collections             ? COG_DROP_YOUNG | COG_DROP_OLD
                : scavenges != table->scavenges || table->is_scavenging ? COG_DROP_YOUNG
                                                                        : 0;
    table->scavenges = scavenges;
    table->full_collections = full_collections;
    table->is_scavenging = table->is_compacting = false;
    if (tasks)
        cog_run_pass(table, tasks);
}

/* A plain scavenge has been counted when its end is seen, and a full collection has not. That runs a scavenge which is
 * never counted. Pharo's VM ends a become: in the same way as a collection. */
COG_INLINE void end_collection(struct cog_followed *table, u64 scavenges, u64 full_collections)
{
    if (table->is_compacting) {
        if (cog_following_word(table->collector.last_mobile) && !table->has_moved)
            cog_run_pass(table, COG_DROP_OLD);
        table->is_compacting = false;
        table->full_collections++;
    } else if (table->is_scavenging && scavenges == table->scavenges + 1) {
        table->is_scavenging = false;
        table->scavenges++;
        cog_run_pass(table, COG_JUDGE_YOUNG);
    } else {
        cog_check_counts(table, scavenges, full_collections);
    }
}

COG_INLINE void cog_follow_collector(struct cog_followed *table, enum cog_collector_step step)
{
    u64 scavenges = cog_following_word(table->collector.scavenges);
    u64 full_collections = cog_following_word(table->collector.full_collections);
    if (step == COG_BEFORE_SCAVENGE) {
        cog_check_counts(table, scavenges, full_collections);
        /* Afterwards, the forwarder that a become: left would pass for the scavenger's. */
        cog_run_pass(table, COG_CHECK_YOUNG);
        table->is_scavenging = true;
    } else if (step == COG_BEFORE_COMPACTION) {
        bool has_seen_all =
            table->is_scavenging && scavenges == table->scavenges && full_collections == table->full_collections;
        cog_run_pass(table, has_seen_all ? COG_JUDGE_YOUNG | COG_JUDGE_OLD : COG_DROP_YOUNG | COG_DROP_OLD);
        table->is_scavenging = table->has_moved = false;
        table->is_compacting = true;
    } else if (step == COG_BEFORE_MOVING) {
        table->has_moved = true;
        bool is_read = cog_following_read(&table->first_mobile, table->collector.first_mobile) &&
                       cog_following_read(&table->last_mobile, table->collector.last_mobile);
        cog_run_pass(table, is_read && table->is_compacting ? COG_MOVE_OLD : COG_DROP_OLD);
    } else {
        end_collection(table, scavenges, full_collections);
    }
}

/* Call it as soon as the last object that was added can be expected in its place: before the next allocation in old
 * space, which might take the same chunk if that one did not. */
COG_INLINE void cog_confirm_expected(struct cog_followed *table)
{
    struct cog_followed_object *object = followed_at(table, table->last_expected);
    if (table->last_expected < table->count && object->is_expected && is_followed(object))
        confirm_place(object);
}

COG_INLINE bool cog_can_follow_more(const struct cog_followed *table)
{
    return table->count < COG_MAX_FOLLOWED;
}

COG_INLINE void cog_start_following(struct cog_followed *table, struct cog_followed_object object)
{
    if (object.is_expected)
        table->last_expected = table->count;
    *followed_at(table, table->count++) = object;
}
