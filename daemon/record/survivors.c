#include "daemon/record/survivors.h"

#include "profile/summary.h"
#include "util/buffer.h"

static bool fate_is_alive(enum cog_fate fate)
{
    return fate > COG_UNJUDGED && fate < COG_DIED;
}

static void count(struct survival *survival, const struct held_sample *held, int sign)
{
    survival->bytes[held->fate] += sign * held->sample.weight;
    survival->alive_samples += sign * fate_is_alive(held->fate);
}

void survivors_add(struct survivors *survivors, struct gatherer *gatherer, const struct sample *sample)
{
    struct held_sample held = {sample->object_id, hash_text(0, sample->vm->id), gatherer_place(gatherer, sample),
                               sample->fate};
    count(survivors->survival, &held, 1);
    if (!held.object_id)
        return;
    ARRAY_PUSH(&survivors->held, held);
    map_put(&survivors->held_by_object, held.object_id, survivors->held.count);
}

/* The last sample takes the place of one that will get no more news. */
static void set_fate(struct survivors *survivors, size_t index, enum cog_fate fate)
{
    struct held_sample *held = &survivors->held.items[index];
    count(survivors->survival, held, -1);
    held->fate = fate;
    count(survivors->survival, held, 1);
    if (fate < COG_DIED)
        return;
    uint64_t object_id = held->object_id;
    *held = survivors->held.items[--survivors->held.count];
    map_put(&survivors->held_by_object, held->object_id, index + 1);
    map_put(&survivors->held_by_object, object_id, 0);
}

void survivors_note_fate(struct survivors *survivors, const struct vm_info *vm, uint64_t object_id, enum cog_fate fate)
{
    if (object_id) {
        uint64_t found = map_get(&survivors->held_by_object, object_id);
        if (found)
            set_fate(survivors, found - 1, fate);
        return;
    }
    /* News without an object is of all the VM's. */
    uint64_t vm_key = hash_text(0, vm->id);
    for (size_t i = survivors->held.count; i-- > 0;) {
        if (survivors->held.items[i].vm_key == vm_key && survivors->held.items[i].fate < COG_DIED)
            set_fate(survivors, i, fate);
    }
}

size_t survivors_bytes(const struct survivors *survivors)
{
    return ARRAY_BYTES(&survivors->held) + map_bytes(&survivors->held_by_object);
}

static int by_time(const void *a, const void *b)
{
    uint64_t first = ((const struct held_sample *)a)->sample.time_ns,
             second = ((const struct held_sample *)b)->sample.time_ns;
    return (first > second) - (first < second);
}

void survivors_move(struct survivors *survivors, struct gatherer *gatherer)
{
    if (survivors->held.count)
        qsort(survivors->held.items, survivors->held.count, sizeof *survivors->held.items, by_time);
    ARRAY_FOREACH (held, &survivors->held) {
        if (fate_is_alive(held->fate))
            gatherer_add_placed(gatherer, &held->sample);
    }
    survivors_clear(survivors);
}

void survivors_clear(struct survivors *survivors)
{
    ARRAY_FREE(&survivors->held);
    map_free(&survivors->held_by_object);
}

static uint64_t sum_of(const struct survival *survival, enum cog_fate first, enum cog_fate end)
{
    uint64_t bytes = 0;
    for (enum cog_fate fate = first; fate < end; fate++)
        bytes += survival->bytes[fate];
    return bytes;
}

uint64_t survival_alive_bytes(const struct survival *survival)
{
    return sum_of(survival, COG_SURVIVED, COG_DIED);
}

void survival_note_unfollowable(struct survival *survival, uint32_t pid, const char *reason)
{
    if (survival->unfollowable_vms++ == 0)
        error_set(&survival->first_unfollowable, 0, "pid %u: %s", pid, reason);
}

static void list_unfollowed(const struct survival *survival, note_list *notes)
{
    static const char *const reasons[COG_FATE_COUNT] = {
        [COG_BECAME_ANOTHER] = "replaced by become:",
        [COG_COPIED_TO_PIN] = "replaced by a pinned object",
        [COG_MADE_PERMANENT] = "moved to perm space",
        [COG_RESHAPED] = "changed in class or size",
        [COG_OBJECT_UNREADABLE] = "in memory that could not be read",
        [COG_MISSED_COLLECTION] = "unwatched while a collection may have run",
        [COG_NO_ROOM_TO_FOLLOW] = "allocated while the table of followed objects was full",
        [COG_OBJECT_NOT_FOUND] = "not found as they were allocated",
        [COG_BEFORE_PROBES] = "allocated before the uprobes were set",
        [COG_SAMPLE_LOST] = "in lost samples",
        [COG_NEWS_LOST] = "in doubt because the daemon fell behind",
    };
    AUTO_BUFFER struct buffer list = {0};
    for (enum cog_fate fate = COG_FIRST_UNFOLLOWED; fate < COG_FATE_COUNT; fate++) {
        if (survival->bytes[fate])
            buffer_printf(&list, "%s%s %s", list.size ? "; " : "", count_format(survival->bytes[fate]).text,
                          reasons[fate]);
    }
    if (list.size)
        NOTE_ADD(notes, "%s bytes could not be followed, and are left out: %s.",
                 count_format(sum_of(survival, COG_FIRST_UNFOLLOWED, COG_FATE_COUNT)).text, list.data);
}

void survival_list_notes(const struct survival *survival, note_list *notes)
{
    uint64_t allocated = sum_of(survival, 0, COG_FATE_COUNT);
    if (allocated)
        NOTE_ADD(notes, "Of about %s bytes allocated, %s are alive (%s sample%s) and %s have died.",
                 count_format(allocated).text, count_format(survival_alive_bytes(survival)).text,
                 count_format(survival->alive_samples).text, survival->alive_samples == 1 ? "" : "s",
                 count_format(survival->bytes[COG_DIED]).text);
    if (survival->bytes[COG_UNJUDGED])
        NOTE_ADD(notes,
                 "%s bytes are left out because no collection has judged them yet. Large objects need a full one: "
                 "have the image run Smalltalk garbageCollect before the end.",
                 count_format(survival->bytes[COG_UNJUDGED]).text);
    if (survival->bytes[COG_TENURED])
        NOTE_ADD(
            notes,
            "%s of the bytes that count as alive lie in old space, where no full collection has examined them yet.",
            count_format(survival->bytes[COG_TENURED]).text);
    if (survival->bytes[COG_MARKED])
        NOTE_ADD(notes,
                 "%s of the bytes that count as alive were so at the last full collection, and may have died since.",
                 count_format(survival->bytes[COG_MARKED]).text);
    list_unfollowed(survival, notes);
    if (survival->unfollowable_vms)
        NOTE_ADD(notes, "The objects of %u VM%s cannot be followed; %s.", survival->unfollowable_vms,
                 survival->unfollowable_vms == 1 ? "" : "s", survival->first_unfollowable.message);
}
