/* The input is a letter for the dialect, a method up to the first line end, and then its file. The method is in the
 * words of made_method.h; or, after a small letter, it is a copy as the walker makes one. */
#include "tests/unit/cog/made_method.h"

#include <assert.h>
#include <ctype.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Reading checks that the text is clean, and that its lines exist. */
static void check_round_trip(const struct cog_listing *listing)
{
    AUTO_BUFFER struct buffer written = {0}, again = {0};
    struct cog_listing read;
    cog_listing_write(listing, &written);
    assert(cog_listing_read(&read, written.data, written.size));
    cog_listing_write(&read, &again);
    assert(again.size == written.size && memcmp(again.data, written.data, written.size) == 0);
    cog_listing_clear(&read);
}

static void check_block_numbers(const struct cog_listing *listing)
{
    ARRAY_FOREACH (number, &listing->block_numbers) {
        for (const u32 *other = listing->block_numbers.items; *number != COG_UNKNOWN && other < number; other++)
            assert(*other != *number);
        assert(*number == COG_UNKNOWN || *number <= listing->block_numbers.count);
    }
}

static void list(const char *dialect, const struct cog_code *code, const uint8_t *file, size_t size)
{
    struct made_files files = {.offset = 32, .bytes = (const char *)file, .size = size};
    struct cog_listing listing = list_made(dialect, files, code);
    assert(listing.fault ? cog_listing_reason(listing.fault) && !listing.text : listing.lines.count > 0);
    check_round_trip(&listing);
    check_block_numbers(&listing);
    cog_listing_clear(&listing);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct cog_listing stored;
    cog_listing_read(&stored, bytes, size);
    check_round_trip(&stored);
    cog_listing_clear(&stored);

    const uint8_t *line_end = size ? memchr(bytes + 1, '\n', size - 1) : NULL;
    if (!line_end)
        return 0;
    size_t method_size = line_end - bytes - 1;
    AUTO_FREE char *words = xasprintf("%.*s", (int)method_size, (const char *)bytes + 1);
    struct made_method method =
        islower(*bytes) ? (struct made_method){.code = cog_code_new("Made>>run", "run", bytes + 1, method_size)}
                        : make_method("run", words);
    const char *dialect = toupper(*bytes) == 'C' ? "Cuis" : toupper(*bytes) == 'P' ? "Pharo" : "Squeak";
    if (method.code)
        list(dialect, method.code, line_end + 1, bytes + size - line_end - 1);
    made_method_clear(&method);
    return 0;
}
