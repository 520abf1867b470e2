#include "daemon/symbolize/binary.h"

#include "util/text.h"

#include <errno.h>

struct binary *binary_new(struct spawner *spawner, struct account *account, int fd, int debug_fd, const char *path,
                          const struct elf_facts *facts)
{
    struct binary *binary = xcalloc(1, sizeof *binary);
    binary->references = 1;
    binary->spawner = spawner;
    binary->fd = fd;
    binary->debug_fd = debug_fd;
    binary->path = text_clean(path);
    binary->has_dwarf = facts->has_dwarf || facts->has_debug_file;
    binary->debug_names = facts->debug_names;
    binary->segment_count = facts->segment_count;
    memcpy(binary->segments, facts->segments, sizeof binary->segments);
    if (cog_build_is_vm(&facts->build))
        binary->vm_facts = xmemdup(facts, sizeof *facts);
    binary->descriptors = (struct charge){account, RESOURCE_DESCRIPTORS, 0};
    charge_set(&binary->descriptors, 1 + (debug_fd >= 0));
    binary->bytes = (struct charge){account, RESOURCE_NAME_BYTES, 0};
    charge_set(&binary->bytes, sizeof *binary + strlen(binary->path) + (binary->vm_facts ? sizeof *facts : 0));
    return binary;
}

struct binary *binary_hold(struct binary *binary)
{
    binary->references++;
    return binary;
}

void binary_release(struct binary *binary)
{
    if (!binary || atomic_fetch_sub(&binary->references, 1) > 1)
        return;
    ARRAY_FOREACH (function, &binary->functions) {
        free((*function)->name);
        free(*function);
    }
    ARRAY_FREE(&binary->functions);
    close_at_scope_end(&binary->fd);
    close_at_scope_end(&binary->debug_fd);
    charge_set(&binary->descriptors, 0);
    charge_set(&binary->bytes, 0);
    free(binary->path);
    free(binary->vm_facts);
    free(binary);
}

static void normalize(bool *flag)
{
    *flag = *(const u8 *)flag != 0;
}

int binary_read_facts(struct spawner *spawner, int fd, int debug_fd, struct elf_facts *facts)
{
    AUTO_CLOSE int parser = spawner_start_parser(spawner, fd, debug_fd);
    ssize_t size = parser < 0 ? parser : parser_ask(parser, PARSER_FACTS, 0, facts, sizeof *facts);
    if (size != sizeof *facts || facts->segment_count > MAX_CODE_SEGMENTS ||
        facts->debug_names.build_id_size > MAX_BUILD_ID) {
        memset(facts, 0, sizeof *facts);
        return size < 0 ? (int)size : -EPROTO;
    }
    normalize(&facts->is_foreign);
    normalize(&facts->is_32_bit);
    normalize(&facts->has_debug_file);
    normalize(&facts->has_dwarf);
    facts->debug_names.link[sizeof facts->debug_names.link - 1] = '\0';
    cog_build_settle(&facts->build);
    return 0;
}

bool binary_bias(const struct binary *binary, u64 start, u64 end, u64 offset, u64 *bias)
{
    for (u32 i = 0; i < binary->segment_count; i++) {
        const struct code_segment *segment = &binary->segments[i];
        if (segment->offset < offset + (end - start) && offset < segment->offset + segment->size) {
            *bias = start - offset + segment->offset - segment->address;
            return true;
        }
    }
    return false;
}

u64 binary_file_offset(const struct binary *binary, u64 address)
{
    for (u32 i = 0; i < binary->segment_count; i++) {
        if (address - binary->segments[i].address < binary->segments[i].size)
            return address - binary->segments[i].address + binary->segments[i].offset;
    }
    return 0;
}
