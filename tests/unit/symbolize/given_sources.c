#include "tests/unit/symbolize/given_sources.h"

struct given_lister {
    struct source_lister lister;
    struct given_sources *given;
};

static bool find_files(struct source_lister *lister __attribute__((unused)))
{
    return true;
}

static void list_batch(struct source_lister *lister, struct source_batch *batch)
{
    struct given_sources *given = ((struct given_lister *)lister)->given;
    given->batches++;
    while (batch->done < batch->count && given->list(batch->codes[batch->done], &batch->listings[batch->done]))
        batch->done++;
    batch->has_failed = batch->done < batch->count;
    given->listed += batch->done;
}

static void free_lister(struct source_lister *lister)
{
    ((struct given_lister *)lister)->given->is_closed = true;
    free(lister);
}

struct given_sources *given_sources_new(bool (*list)(const struct cog_code *code, struct cog_listing *listing))
{
    struct given_sources *given = xcalloc(1, sizeof *given);
    given->accounts = accounts_new();
    given->jobs = jobs_new();
    given->list = list;
    given->sources = vm_sources_new(given->jobs, account_of(given->accounts, 1000));
    struct given_lister lister = {{find_files, list_batch, free_lister}, given};
    vm_sources_start(given->sources, xmemdup(&lister, sizeof lister));
    return given;
}

void given_sources_end(struct given_sources *given)
{
    vm_sources_end(given->sources);
    while (vm_sources_tend(given->sources, false) || !given->is_closed) {
        jobs_check(given->jobs);
        usleep(100);
    }
}

void given_sources_free(struct given_sources *given)
{
    given_sources_end(given);
    vm_sources_release(given->sources);
    jobs_free(given->jobs);
    accounts_free(given->accounts);
    free(given);
}

struct cog_code *given_code(const char *name, u8 version)
{
    struct {
        struct cog_copied_part part;
        u8 bytes[2];
    } copy = {{.header = 1, .size = 2}, {version}};
    const char *arrows = strstr(name, ">>");
    return cog_code_new(name, arrows ? arrows + 2 : name, (const u8 *)&copy, sizeof copy);
}

struct cog_listing given_listing(const char *text, u32 block_count)
{
    struct cog_listing listing = {.text = xstrdup(text)};
    for (u32 block = 0; block <= block_count; block++) {
        u32 line = 1;
        for (const char *at = text; at; at = strchr(at + 1, '\n'), line++)
            ARRAY_PUSH(&listing.lines, (struct cog_line){{block, 10 * line}, line});
        if (block)
            ARRAY_PUSH(&listing.block_numbers, block_count + 1 - block);
    }
    return listing;
}
