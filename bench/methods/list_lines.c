/* Prints a line of JSON for each method of a real VM: its listing, instruction by instruction. bench/lines runs it. */
#include "bench/methods/vm_methods.h"
#include "cog/bytecodes.h"
#include "cog/source/reader.h"
#include "util/quote.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

static int descriptors[COG_SOURCE_FILE_COUNT];

static ssize_t read_file(struct cog_source_files *files __attribute__((unused)), enum cog_source_file file, void *to,
                         size_t size, u64 offset)
{
    ssize_t got = pread(descriptors[file], to, size, offset);
    return got < 0 ? -errno : got;
}

/* The pc and the line of each instruction. */
static void print_block(const struct cog_code *code, const struct cog_listing *listing, const struct cog_block *block,
                        u32 number)
{
    printf("%s{\"number\": %u, \"lines\": {", number ? ", " : "", cog_listing_block(listing, number));
    struct cog_instruction at;
    for (u32 pc = block->start_pc; pc < block->end_pc && cog_decode(&code->parts[block->part], pc, &at);) {
        printf("%s\"%u\": %u", pc == block->start_pc ? "" : ", ", pc,
               cog_listing_line(listing, (struct cog_spot){number, pc}));
        pc = at.operation == COG_MAKE_EMBEDDED_BLOCK ? at.target : at.next_pc;
    }
    printf("}}");
}

static void print_method(struct cog_source_reader *reader, const struct cog_code *code)
{
    struct cog_listing listing = cog_source_list(reader, code);
    struct cog_blocks blocks = cog_list_blocks(code);
    AUTO_FREE char *name = quote_json(code->name);
    printf("{\"name\": %s, \"reason\": \"%s\", \"blocks\": [", name, cog_listing_reason(listing.fault) ?: "");
    for (u32 number = 0; number < blocks.count; number++)
        print_block(code, &listing, &blocks.items[number], number);
    printf("]}\n");
    ARRAY_FREE(&blocks);
    cog_listing_clear(&listing);
}

int main(int count, char **words)
{
    if (count < 5)
        errx(2, "usage: list-lines DIALECT SOURCES CHANGES VM ARGUMENT...");
    for (int file = 0; file < COG_SOURCE_FILE_COUNT; file++) {
        if ((descriptors[file] = open(words[2 + file], O_RDONLY | O_CLOEXEC)) < 0)
            err(1, "%s", words[2 + file]);
    }
    struct cog_source_files files = {read_file};
    struct cog_source_reader *reader = cog_source_reader_new(words[1], &files);
    struct vm_methods methods;
    vm_methods_start(&methods, words + 4);
    for (u64 index = 0; index < methods.count; index++) {
        const struct cog_code *code = vm_methods_copy(&methods, index).code;
        if (code)
            print_method(reader, code);
        else
            printf("{\"name\": \"?\", \"reason\": \"it was not copied\", \"blocks\": []}\n");
    }
    vm_methods_end(&methods);
    cog_source_reader_free(reader);
    return fflush(stdout) != 0;
}
