#include "daemon/store/activity.h"

/* Samples from several CPUs arrive slightly out of order. */
enum {
    SLOTS_SEARCHED = 3
};

void activity_add(struct activity *activity, struct activity_slot slot)
{
    for (size_t back = 1; back <= SLOTS_SEARCHED && back <= activity->slots.count; back++) {
        struct activity_slot *known = &activity->slots.items[activity->slots.count - back];
        if (known->index == slot.index) {
            known->samples += slot.samples;
            known->gc_samples += slot.gc_samples;
            return;
        }
    }
    ARRAY_PUSH(&activity->slots, slot);
}

void activity_write(const struct activity *activity, struct buffer *bytes)
{
    uint64_t previous = 0;
    ARRAY_FOREACH (slot, &activity->slots) {
        put_difference(bytes, slot->index, previous);
        put_varint(bytes, slot->samples);
        put_varint(bytes, slot->gc_samples);
        previous = slot->index;
    }
}

bool activity_read(struct byte_reader *bytes, struct activity_slot *slot)
{
    slot->index = take_difference(bytes, slot->index);
    slot->samples = take_varint(bytes);
    slot->gc_samples = take_varint(bytes);
    return !bytes->failed;
}
