/* An executable or a library that a VM maps, held by descriptor, so that it outlives its path and its process. */
#pragma once

#include "cog/functions.h"
#include "daemon/host/account.h"
#include "daemon/symbolize/spawner.h"
#include "util/array.h"

#include <stdatomic.h>

struct native_function {
    u64 start, end, entry;
    u64 serial;
    char *name;
    enum cog_function_role role;
    u32 row_count;
    struct unwind_row rows[];
};

/* Equal identities mean the same file with the same content, for as long as that file is held open. */
struct file_identity {
    u64 device, inode, size, modified_ns;
};

static inline bool is_same_inode(const struct file_identity *a, const struct file_identity *b)
{
    return a->device == b->device && a->inode == b->inode;
}

/* The files that a binary's symbols come from. */
struct binary_source {
    struct file_identity file, debug_file, shared_file; /* zeros where there is none */
};

struct binary {
    /* These fields do not change once the binary is shared. */
    atomic_uint references;
    struct spawner *spawner;
    int fd, debug_fd, shared_fd;
    struct reader reader;
    struct charge descriptors; /* its account also pays for the file's parsers */
    char *path;                /* clean text */
    char *raw_path;            /* of the file that was added last, from which its links lead on */
    struct binary_source source;
    struct debug_names debug_names, shared_names;
    bool has_dwarf;
    bool has_private_debug_file; /* root did not install it, so it counts only for the processes that see it */
    u32 segment_count;
    struct code_segment segments[MAX_CODE_SEGMENTS];
    struct elf_facts *vm_facts; /* NULL unless it is a VM */

    /* Only the engine's loop uses these, through functions.h. */
    ARRAY(struct native_function *) functions; /* ascending, without overlaps */
    struct charge bytes;
    u64 rests_until_ns; /* after a parser has failed on it; 0 if none has */
};

/* Takes the descriptors. A tool that has no accounts passes NULL. */
struct binary *binary_new(struct spawner *spawner, struct account *account, struct parser_files files, const char *path,
                          const struct elf_facts *facts);
struct binary *binary_hold(struct binary *binary);
void binary_release(struct binary *binary);

struct parser_files binary_files(const struct binary *binary);
/* Whether it would gain from a debug file, or from the file of shared DWARF that it names. */
bool binary_lacks_debug_file(const struct binary *binary);

/* Starts a parser, and waits for the file's facts. Returns 0 or a negative errno. That is -ENOEXEC if the parser ran
 * and failed, and `*rest_ns` then says how long to leave the file alone. */
int binary_read_facts(struct spawner *spawner, struct parser_files files, struct elf_facts *facts, u64 *rest_ns);

/* Sets `*bias` to the runtime address minus the linked address, for a mapping of the file from `offset` on. Returns
 * false if the mapping holds none of the file's code. */
bool binary_bias(const struct binary *binary, u64 start, u64 end, u64 offset, u64 *bias);

/* The offset in the file of a linked address, or 0 if no code lies there. */
u64 binary_file_offset(const struct binary *binary, u64 address);
