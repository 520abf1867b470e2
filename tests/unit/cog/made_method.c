#include "tests/unit/cog/made_method.h"

#include <errno.h>
#include <stdio.h>

enum {
    LITERAL_COUNT = 32,
    FIRST_PC = (LITERAL_COUNT + 1) * 8 + 1,
    EXTEND_B = 225,
};

struct assembler {
    struct buffer bytes, literals;
    u32 literal_count;
    size_t labels[UINT8_MAX + 1];
    ARRAY(size_t) block_ends;
    ARRAY(u32) outer_blocks;
    u32 block, block_count;
};

#define EMIT(assembler, ...) buffer_append(&(assembler)->bytes, (u8[]){__VA_ARGS__}, sizeof((u8[]){__VA_ARGS__}))

static void add_literal(struct assembler *assembler, const char *symbol)
{
    u16 size = strnlen(symbol, UINT8_MAX), word = size ? COG_COPIED_SYMBOL | size : 0;
    buffer_append(&assembler->literals, &word, sizeof word);
    buffer_append(&assembler->literals, symbol, size);
    buffer_append(&assembler->literals, "", size % 2);
    assembler->literal_count++;
}

static void add_send(struct assembler *assembler, const char *selector)
{
    u8 argument_count = *selector && strchr("+-*/\\<>=~@,|&", *selector);
    for (const char *at = selector; *at; at++)
        argument_count += *at == ':';
    EMIT(assembler, 234, assembler->literal_count << 3 | argument_count % 8);
    if (assembler->literal_count < LITERAL_COUNT)
        add_literal(assembler, selector);
}

static void add_jump(struct assembler *assembler, const char *word, u8 label)
{
    bool is_block = *word == 'b';
    size_t distance = assembler->labels[label] - (assembler->bytes.size + 4 + is_block);
    EMIT(assembler, EXTEND_B, distance >> 8);
    if (!is_block) {
        EMIT(assembler, *word == 'j' ? 237 : strstr(word, "true") ? 238 : 239, distance);
        return;
    }
    EMIT(assembler, 250, 0, distance);
    ARRAY_PUSH(&assembler->block_ends, assembler->labels[label]);
    ARRAY_PUSH(&assembler->outer_blocks, assembler->block);
    assembler->block = ++assembler->block_count;
}

static void add_word(struct assembler *assembler, const char *word)
{
    static const char *const plain[][2] = {
        {"push", "\x40"},      {"nil", "\x4F"},   {"dup", "\x53"}, {"pop", "\xD8"}, {"store", "\xF5\x01"},
        {"store-pop", "\xD0"}, {"^self", "\x58"}, {"^", "\x5C"},   {"]", "\x5E"},   {"shared", "\xE7\x01"},
    };
    unsigned number;
    for (size_t i = 0; i < COUNT_OF(plain); i++) {
        if (strcmp(word, plain[i][0]) == 0)
            buffer_append_text(&assembler->bytes, plain[i][1]);
    }
    if (*word == '#')
        add_send(assembler, word + 1);
    else if (strchr(word, '>'))
        add_jump(assembler, word, strchr(word, '>')[1]);
    else if (*word && word[1] == ':')
        assembler->labels[(u8)*word] = assembler->bytes.size;
    else if (sscanf(word, "%%%2x", &number) == 1)
        EMIT(assembler, number);
    else if (sscanf(word, "array%2u", &number) == 1)
        EMIT(assembler, 231, 128 | number);
    else if (sscanf(word, "primitive%3u", &number) == 1)
        EMIT(assembler, 248, number, number >> 8);
}

static void assemble(struct assembler *assembler, const char *words, struct made_method *method)
{
    AUTO_FREE char *copy = xstrdup(words);
    assembler->bytes.size = assembler->literals.size = assembler->block_ends.count = assembler->outer_blocks.count = 0;
    assembler->literal_count = assembler->block = assembler->block_count = method->expected.count = 0;
    for (char *rest, *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        while (assembler->block &&
               assembler->bytes.size >= assembler->block_ends.items[assembler->block_ends.count - 1]) {
            assembler->block = assembler->outer_blocks.items[--assembler->outer_blocks.count];
            assembler->block_ends.count--;
        }
        struct cog_line expected = {{assembler->block, FIRST_PC + assembler->bytes.size}, 0};
        char *mark = strrchr(word, '=');
        if (mark && sscanf(mark, "=%4u", &expected.line) == 1) {
            *mark = '\0';
            ARRAY_PUSH(&method->expected, expected);
        }
        add_word(assembler, word);
    }
}

struct made_method make_method(const char *selector, const char *words)
{
    struct made_method method = {0};
    struct assembler assembler = {0};
    /* The first time finds the labels. */
    assemble(&assembler, words, &method);
    assemble(&assembler, words, &method);
    while (assembler.literal_count < LITERAL_COUNT)
        add_literal(&assembler, "");

    AUTO_BUFFER struct buffer copy = {0};
    struct cog_copied_part part = {1ULL << 63 | LITERAL_COUNT << 3 | 1, assembler.bytes.size};
    buffer_append(&copy, &part, sizeof part);
    buffer_append(&copy, assembler.bytes.data, assembler.bytes.size);
    buffer_append(&copy, "", assembler.bytes.size % 2);
    buffer_append(&copy, assembler.literals.data, assembler.literals.size);
    method.code = cog_code_new("Made>>method", selector, (const u8 *)copy.data, copy.size);
    buffer_free(&assembler.bytes);
    buffer_free(&assembler.literals);
    ARRAY_FREE(&assembler.block_ends);
    ARRAY_FREE(&assembler.outer_blocks);
    return method;
}

void made_method_clear(struct made_method *method)
{
    cog_code_release(method->code);
    ARRAY_FREE(&method->expected);
}

static ssize_t read_made(struct cog_source_files *files, enum cog_source_file file, void *to, size_t size, u64 offset)
{
    const struct made_files *made = (struct made_files *)files;
    if (made->error || file != made->file)
        return -(made->error ?: ENOENT);
    size_t done = 0, heading_size = made->heading ? strlen(made->heading) : 0;
    for (u64 at = offset; done < size && at < made->offset + made->size; at++)
        ((char *)to)[done++] = at >= made->offset  ? made->bytes[at - made->offset]
                               : at < heading_size ? made->heading[at]
                                                   : '?';
    return done;
}

struct cog_listing list_made(const char *dialect, struct made_files files, const struct cog_code *code)
{
    files.files.read = read_made;
    struct cog_source_reader *reader = cog_source_reader_new(dialect, &files.files);
    struct cog_listing listing = cog_source_list(reader, code);
    cog_source_reader_free(reader);
    return listing;
}
