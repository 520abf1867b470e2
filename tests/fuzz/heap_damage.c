#include "tests/fuzz/heap_damage.h"

#include "tests/unit/graph/made_heap.h"

enum damage_kind {
    REPLACE,
    FLIP_BIT,
    COPY_WORD,
    POINT_AT_WORD,
    MARRY_TO_WORD,
    SET_CLASS_AND_FORMAT,
    COUNT_EVENT, /* of the VM, after which what was read no longer counts */
    DAMAGE_KINDS,
};

struct __attribute__((packed)) damage {
    u8 kind, at_read; /* in fours */
    u16 victim;
    u64 operand;
};

enum {
    USED_BYTES = 64 * 1024
};

static ARRAY(u64) addresses;
static const struct damage *damages;
static size_t damage_count, reads;

static void apply(const struct damage *damage)
{
    static const enum cog_global events[] = {COG_SCAVENGES, COG_FULL_GCS, COG_PROCESS_SWITCHES, COG_CODE_COMPACTIONS};
    u64 *word = damage->kind % DAMAGE_KINDS == COUNT_EVENT
                    ? &made.globals[events[damage->victim % COUNT_OF(events)]]
                    : made_word(addresses.items[damage->victim % addresses.count]);
    u64 operand = damage->operand, other = addresses.items[operand % addresses.count];
    const u64 results[DAMAGE_KINDS] = {
        [REPLACE] = operand,
        [FLIP_BIT] = *word ^ 1ULL << operand % 64,
        [COPY_WORD] = *made_word(other),
        [POINT_AT_WORD] = other,
        [MARRY_TO_WORD] = other + 1,
        [SET_CLASS_AND_FORMAT] = (*word & ~0x1F00003FULL) | (operand & 0x1F00003F),
        [COUNT_EVENT] = *word + 1,
    };
    *word = results[damage->kind % DAMAGE_KINDS];
}

static void damage_when_due(u64 address __attribute__((unused)), size_t size __attribute__((unused)))
{
    for (size_t i = 0; i < damage_count; i++) {
        if (4U * damages[i].at_read == reads)
            apply(&damages[i]);
    }
    reads++;
}

size_t heap_damage_plan(const uint8_t *bytes, size_t size)
{
    addresses.count = reads = 0;
    for (u64 address = made.start; address < made.start + USED_BYTES; address += WORD) {
        if (*made_word(address))
            ARRAY_PUSH(&addresses, address);
    }
    damages = (const struct damage *)bytes;
    damage_count = size / sizeof *damages;
    made.on_read = damage_when_due;
    return damage_count;
}
