/* Damages a moment of a replay fixture, and walks it. The input chooses the moment, and the rest is a list of damages.
 * They fall on the registers and on the words that a sound walk reads, so that nearly each one is met. */
#include "cog/layout.h"
#include "tests/fuzz/check_frames.h"
#include "tests/replay/fixture.h"
#include "util/array.h"
#include "util/frame_names.h"

#include <assert.h>
#include <glob.h>
#include <string.h>

/* For the linter, whose build has no fuzzers. */
#ifndef FIXTURES
#define FIXTURES "tests/replay/fixtures"
#endif

enum {
    FIRST_MOMENTS = 4, /* of each fixture; then ever fewer */
    /* The dearest step of a walk names a method in 64 nested blocks, each behind forwarders. */
    MOST_READS = 1 << 21,
};

enum damage_kind {
    REPLACE,
    FLIP_BIT,
    ADD,
    SET_BYTE,
    COPY_WORD,
    POINT_AT_WORD,
    MARRY_TO_WORD,
    FORWARD_TO_WORD,
    UNMAP,
    DAMAGE_KINDS,
};

struct __attribute__((packed)) damage {
    u8 kind;
    u16 victim; /* a register, or else a word */
    u64 operand;
};

struct moment {
    const struct fixture *fixture;
    struct registers registers;
    struct recorded_memory memory;
    ARRAY(u64) addresses; /* of the words that were read and are not 0, in that order */
};

struct copying_memory {
    struct cog_memory memory;
    struct recorded_memory *source;
    struct moment *moment;
};

struct damaged_memory {
    struct cog_memory memory;
    struct moment *moment;
    struct map flipped, unmapped; /* by address: the bits that differ; 1 */
    u64 reads;
};

/* What outlasts a walk of one of its frames. */
struct details {
    struct cog_spot spot;
    u32 receiver; /* a hash of its class's name, 0 for the method's own, or COG_UNKNOWN */
};

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static ARRAY(struct moment) moments;

static bool read_and_copy(struct cog_memory *reader, void *to, size_t size, u64 address)
{
    struct copying_memory *copying = (struct copying_memory *)reader;
    struct moment *moment = copying->moment;
    if (!copying->source->memory.read(&copying->source->memory, to, size, address))
        return false;
    for (u64 at = address - address % WORD; at < address + size; at += WORD) {
        u64 word = map_get(&copying->source->words, at);
        if (word && !map_get(&moment->memory.words, at))
            ARRAY_PUSH(&moment->addresses, at);
        if (word || at <= address)
            recorded_memory_put(&moment->memory, at, word);
    }
    return true;
}

static void keep_moment(struct fixture *fixture)
{
    struct moment moment = {.fixture = fixture, .registers = fixture->registers};
    recorded_memory_init(&moment.memory);
    struct copying_memory copying = {{read_and_copy}, &fixture->memory, &moment};
    struct cog_walker *walker = cog_walker_new(&fixture->target, fixture->build.fp_ranges, &copying.memory);
    cog_walker_want_lines(walker, true);
    cog_walker_sample(walker, &moment.registers);
    cog_walker_free(walker);
    ARRAY_PUSH(&moments, moment);
}

int LLVMFuzzerInitialize(int *argc __attribute__((unused)), char ***argv __attribute__((unused)))
{
    glob_t paths;
    int result = glob(FIXTURES "/*/*.gz", 0, NULL, &paths);
    assert(result == 0);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        struct fixture *fixture = fixture_open(paths.gl_pathv[i]);
        for (size_t number = 0, next = 0; fixture_advance(fixture); number++) {
            if (number == next) {
                keep_moment(fixture);
                next += 1 + number / FIRST_MOMENTS;
            }
        }
    }
    globfree(&paths);
    return 0;
}

static bool read_damaged(struct cog_memory *reader, void *to, size_t size, u64 address)
{
    struct damaged_memory *damaged = (struct damaged_memory *)reader;
    struct cog_memory *sound = &damaged->moment->memory.memory;
    damaged->reads++;
    assert(damaged->reads <= MOST_READS && size <= COG_MAX_MACHINE_COPY);
    MAP_FOREACH (hole, &damaged->unmapped) {
        if (hole->key - address < size)
            return false;
    }
    if (!sound->read(sound, to, size, address))
        return false;
    MAP_FOREACH (flip, &damaged->flipped) {
        for (u64 byte = 0; flip->key + WORD - address < size + WORD && byte < WORD; byte++) {
            if (flip->key + byte - address < size)
                ((u8 *)to)[flip->key + byte - address] ^= flip->value >> 8 * byte;
        }
    }
    return true;
}

static u64 address_of(const struct moment *moment, u16 number)
{
    return moment->addresses.items[number % moment->addresses.count];
}

static u64 word_at(const struct damaged_memory *memory, u64 address)
{
    return map_get(&memory->moment->memory.words, address) ^ map_get(&memory->flipped, address);
}

static void set_word(struct damaged_memory *memory, u64 address, u64 word)
{
    map_put(&memory->flipped, address, word ^ map_get(&memory->moment->memory.words, address));
}

static u64 damaged_value(const struct damaged_memory *memory, const struct damage *damage, u64 value)
{
    u64 operand = damage->operand, other = address_of(memory->moment, operand), shift = operand % WORD * 8;
    switch (damage->kind % DAMAGE_KINDS) {
    case FLIP_BIT:
        return value ^ 1ULL << operand % 64;
    case ADD:
        return value + (u64)(int8_t)operand * (operand & 0x100 ? WORD : 1);
    case SET_BYTE:
        return (value & ~(0xFFULL << shift)) | (operand >> 8 & 0xFF) << shift;
    case COPY_WORD:
        return word_at(memory, other);
    case POINT_AT_WORD:
    case FORWARD_TO_WORD:
        return other;
    case MARRY_TO_WORD:
        return other + 1;
    default:
        return operand;
    }
}

static void inflict(struct damaged_memory *memory, struct registers *registers, const struct damage *damage)
{
    if (damage->victim < REGISTER_COUNT) {
        registers->value[damage->victim] = damaged_value(memory, damage, registers->value[damage->victim]);
        return;
    }
    u64 address = address_of(memory->moment, damage->victim - REGISTER_COUNT);
    if (damage->kind % DAMAGE_KINDS == UNMAP) {
        map_put(&memory->unmapped, address, 1);
        return;
    }
    if (damage->kind % DAMAGE_KINDS == FORWARD_TO_WORD) {
        set_word(memory, address, CLASS_INDEX_FORWARDER);
        address = slot_address(address, 0);
    }
    set_word(memory, address, damaged_value(memory, damage, word_at(memory, address)));
}

static const struct cog_frames *checked(struct damaged_memory *memory, const struct cog_frames *walked)
{
    memory->reads = 0;
    check_frames(walked);
    return walked;
}

static struct details *details_of(const struct cog_frames *walked)
{
    struct details *details = xcalloc(walked->count + 1, sizeof *details);
    for (u32 i = 0; i < walked->count; i++) {
        const struct cog_frame *frame = &walked->frames[i];
        bool is_unknown = frame->receiver && strcmp(frame->receiver, NAME_OF_UNKNOWN_CLASS) == 0;
        u32 receiver = frame->receiver ? (u32)hash_text(0, frame->receiver) : 0;
        details[i] = (struct details){frame->spot, is_unknown ? COG_UNKNOWN : receiver};
    }
    return details;
}

static bool agree(u32 one, u32 other)
{
    return one == other || one == COG_UNKNOWN || other == COG_UNKNOWN;
}

/* A walk copies only so much, so a later one may know more. It must not know otherwise. */
static void check_details_agree(const struct details *before, const struct cog_frames *walked)
{
    AUTO_FREE struct details *now = details_of(walked);
    for (u32 i = 0; i < walked->count; i++) {
        assert(agree(before[i].receiver, now[i].receiver));
        assert(agree(before[i].spot.block, now[i].spot.block) && agree(before[i].spot.pc, now[i].spot.pc));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    u16 choice;
    if (size < sizeof choice)
        return 0;
    memcpy(&choice, bytes, sizeof choice);
    struct moment *moment = &moments.items[choice % moments.count];
    struct damaged_memory memory = {{read_damaged}, .moment = moment};
    struct registers registers = moment->registers;
    for (size_t at = sizeof choice; at + sizeof(struct damage) <= size; at += sizeof(struct damage))
        inflict(&memory, &registers, (const struct damage *)(bytes + at));

    const struct fixture *fixture = moment->fixture;
    struct cog_walker *walker = cog_walker_new(&fixture->target, fixture->build.fp_ranges, &memory.memory);
    cog_walker_want_lines(walker, choice / moments.count % 2);
    const struct cog_frames *first = checked(&memory, cog_walker_sample(walker, &registers));
    /* Names that are known take less room, so a second walk may get further than one that ran out of it. */
    bool had_room = !cog_walker_is_full(walker);
    AUTO_FREE char *uncached = describe_walk(first);
    AUTO_FREE struct details *details = details_of(first);
    const struct cog_frames *second = checked(&memory, cog_walker_sample(walker, &registers));
    AUTO_FREE char *cached = describe_walk(second);
    if (had_room) {
        assert(strcmp(cached, uncached) == 0);
        check_details_agree(details, second);
    }

    /* As a dump does, with any object for a Process. */
    checked(&memory, cog_walker_process(walker, registers.value[REG_AX]));
    cog_walker_free(walker);
    map_free(&memory.flipped);
    map_free(&memory.unmapped);
    return 0;
}
