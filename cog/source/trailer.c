#include "cog/source/trailer.h"

#include "cog/bytecodes.h"

enum {
    SHORT_SIZE = 4,
    FIRST_SHORT_TAG = 252,
    LONG_TAG = 8 << 2,
    MAX_LONG_SIZE = 8,
    CUIS_ALIGNMENT = 32,
    PHARO_12_SIZE = 5,
};

enum cog_source_dialect cog_source_dialect_named(const char *name)
{
    if (strcmp(name, "Cuis") == 0)
        return COG_SOURCE_OF_CUIS;
    if (strcmp(name, "Pharo") == 0)
        return COG_SOURCE_OF_PHARO;
    return strcmp(name, "Squeak") == 0 ? COG_SOURCE_OF_SQUEAK : COG_SOURCE_OF_UNKNOWN;
}

/* Three bytes, lowest first, under what the tag says. 0 if the trailer is of another kind. */
static u64 read_short(const u8 *end, size_t size)
{
    if (size < SHORT_SIZE || end[-1] < FIRST_SHORT_TAG)
        return 0;
    return (u64)(end[-1] - FIRST_SHORT_TAG + 1) << 24 | end[-2] << 16 | end[-3] << 8 | end[-4];
}

/* Groups of 7 bits, going backwards from the tag. 0 likewise. */
static u64 read_long(const u8 *end, size_t size)
{
    u64 number = 0;
    for (size_t back = 2; back <= size && back <= MAX_LONG_SIZE && end[-1] == LONG_TAG; back++) {
        u8 group = *(end - back);
        number |= (u64)(group & 0x7F) << 7 * (back - 2);
        if (group < 0x80)
            return number;
    }
    return 0;
}

static bool point_as_cuis(const u8 *end, size_t size, struct cog_source_pointer *pointer)
{
    u64 number = read_short(end, size), place = number - (1 << 24);
    *pointer = (struct cog_source_pointer){place >> 25 ? COG_CHANGES_FILE : COG_SOURCES_FILE,
                                           (place & ((1 << 25) - 1)) * CUIS_ALIGNMENT};
    return number != 0;
}

/* The files take turns in stretches of 16 MiB. Pharo had this too, before 12. */
static bool point_as_squeak(const u8 *end, size_t size, struct cog_source_pointer *pointer)
{
    u64 number = read_short(end, size) ?: read_long(end, size);
    bool is_in_sources = number >> 24 & 1;
    *pointer = (struct cog_source_pointer){is_in_sources ? COG_SOURCES_FILE : COG_CHANGES_FILE,
                                           ((number >> 25) - !is_in_sources) << 24 | (number & 0xFFFFFF)};
    return number >> 24 != 0;
}

/* Five bytes, highest first. The first is 0 for files under 2 GiB. No older trailer that points anywhere has a 0 there,
 * and neither has the return before it. */
static bool is_of_pharo_12(const u8 *end, size_t size)
{
    return size >= PHARO_12_SIZE && end[-PHARO_12_SIZE] == 0;
}

static bool point_as_pharo_12(const u8 *end, struct cog_source_pointer *pointer)
{
    u32 number = (u32)end[-4] << 24 | end[-3] << 16 | end[-2] << 8 | end[-1];
    *pointer = (struct cog_source_pointer){number & 1 ? COG_CHANGES_FILE : COG_SOURCES_FILE, number >> 1};
    return number != 0;
}

enum cog_listing_fault cog_read_trailer(enum cog_source_dialect dialect, const struct cog_part *method,
                                        struct cog_source_pointer *pointer)
{
    if (dialect == COG_SOURCE_OF_UNKNOWN)
        return COG_UNKNOWN_DIALECT;
    u32 end_pc = cog_part_end(method);
    if (!end_pc)
        return COG_BYTECODES_DO_NOT_DECODE;
    /* Bytecodes that nothing reaches count too, so this is the most that the trailer can be. */
    size_t size = method->first_pc + method->size - end_pc;
    const u8 *end = method->bytes + method->size;
    bool points;
    if (dialect == COG_SOURCE_OF_CUIS)
        points = point_as_cuis(end, size, pointer);
    else if (dialect == COG_SOURCE_OF_PHARO && is_of_pharo_12(end, size))
        points = point_as_pharo_12(end, pointer);
    else
        points = point_as_squeak(end, size, pointer);
    return points ? COG_LISTED : COG_HAS_NO_SOURCE;
}
