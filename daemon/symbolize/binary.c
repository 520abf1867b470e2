#include "daemon/symbolize/binary.h"

#include "util/text.h"

#include <errno.h>

struct binary *binary_new(struct spawner *spawner, struct account *account, struct parser_files files, const char *path,
                          const struct elf_facts *facts)
{
    struct binary *binary = xcalloc(1, sizeof *binary);
    binary->references = 1;
    binary->spawner = spawner;
    binary->fd = files.fd;
    binary->debug_fd = files.debug_fd;
    binary->shared_fd = files.shared_fd;
    binary->reader = files.reader;
    binary->path = text_clean(path);
    binary->has_dwarf = facts->has_dwarf || facts->has_debug_file;
    binary->debug_names = facts->debug_names;
    binary->shared_names = facts->shared_names;
    binary->segment_count = facts->segment_count;
    memcpy(binary->segments, facts->segments, sizeof binary->segments);
    if (cog_build_is_vm(&facts->build))
        binary->vm_facts = xmemdup(facts, sizeof *facts);
    binary->descriptors = (struct charge){account, RESOURCE_DESCRIPTORS, 0};
    charge_set(&binary->descriptors, 1 + (files.debug_fd >= 0) + (files.shared_fd >= 0) + files.reader.is_set);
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
    close_at_scope_end(&binary->shared_fd);
    if (binary->reader.is_set)
        close_at_scope_end(&binary->reader.user_namespace);
    charge_set(&binary->descriptors, 0);
    charge_set(&binary->bytes, 0);
    free(binary->path);
    free(binary->raw_path);
    free(binary->vm_facts);
    free(binary);
}

struct parser_files binary_files(const struct binary *binary)
{
    return (struct parser_files){binary->fd, binary->debug_fd, binary->shared_fd, binary->reader};
}

bool binary_lacks_debug_file(const struct binary *binary)
{
    return !binary->has_dwarf || (binary->shared_names.build_id_size && binary->shared_fd < 0);
}

static void normalize(bool *flag)
{
    *flag = *(const u8 *)flag != 0;
}

int binary_read_facts(struct spawner *spawner, struct parser_files files, struct elf_facts *facts, u64 *rest_ns)
{
    AUTO_CLOSE int parser = spawner_start_parser(spawner, files);
    if (parser < 0)
        return parser;
    u32 beats = 0;
    ssize_t size = parser_ask(parser, PARSER_FACTS, 0, facts, sizeof *facts, &beats);
    if (size != sizeof *facts || facts->segment_count > MAX_CODE_SEGMENTS ||
        facts->debug_names.build_id_size > MAX_BUILD_ID || facts->shared_names.build_id_size > MAX_BUILD_ID) {
        *rest_ns = parser_rest_ns(beats);
        return beats == 0 && spawner_check(spawner, NULL) < 0 ? -EHOSTDOWN : -ENOEXEC;
    }
    normalize(&facts->is_foreign);
    normalize(&facts->is_32_bit);
    normalize(&facts->has_debug_file);
    normalize(&facts->has_shared_file);
    normalize(&facts->has_dwarf);
    facts->shared_names.link[sizeof facts->shared_names.link - 1] = '\0';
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
