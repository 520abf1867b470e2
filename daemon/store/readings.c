#include "daemon/store/readings.h"

#include "util/clock.h"

enum {
    KNOWN_CHANGED = 1, /* bit 0 of a reading's mask of changes; counter i has bit i + 1 */
};

void reading_write(struct buffer *bytes, struct counter_reading *previous, const struct counter_reading *reading)
{
    uint64_t changes = reading->known != previous->known ? KNOWN_CHANGED : 0;
    for (int i = 0; i < COUNTER_COUNT; i++)
        changes |= (uint64_t)(reading->values[i] != previous->values[i]) << (1 + i);
    put_difference(bytes, reading->time_ns / NS_PER_MS, previous->time_ns / NS_PER_MS);
    put_varint(bytes, changes);
    if (changes & KNOWN_CHANGED)
        put_varint(bytes, reading->known);
    for (int i = 0; i < COUNTER_COUNT; i++) {
        if (changes >> (1 + i) & 1)
            put_difference(bytes, reading->values[i], previous->values[i]);
    }
    *previous = *reading;
}

bool reading_read(struct byte_reader *bytes, struct counter_reading *reading)
{
    if (!bytes->left)
        return false;
    reading->time_ns = take_difference(bytes, reading->time_ns / NS_PER_MS) * NS_PER_MS;
    uint64_t changes = take_varint(bytes);
    if (changes & KNOWN_CHANGED)
        reading->known = take_varint(bytes) & ((1u << COUNTER_COUNT) - 1);
    /* Counters that a later release adds are passed over. */
    for (int i = 0; (changes >>= 1); i++) {
        if (changes & 1 && i < COUNTER_COUNT)
            reading->values[i] = take_difference(bytes, reading->values[i]);
        else if (changes & 1)
            take_varint(bytes);
    }
    return !bytes->failed;
}
