/* What the daemon and a parser say to each other: one packet for each request and each reply. A parser may have been
 * taken over by the file that it read, so the daemon checks every count in a reply, and NUL-terminates every text. */
#pragma once

#include "cog/build.h"
#include "cog/x86_64.h"

#include <sys/stat.h>

/* On whose behalf a parser runs. */
struct reader {
    u32 uid, gid;
    /* If not set, the parser runs as nobody. If set, only that user may open the file, and the daemon holds just an
     * O_PATH descriptor: closing an open file would wait for the user's file server. */
    bool is_set;
    int user_namespace; /* with `is_set`, a descriptor or -1 */
};

enum parser_kind {
    /* These two get a file, its debug file, and the file of their shared DWARF. */
    PARSER_READS_ELF, /* a struct parser_request at a time */
    PARSER_OPENS_ELF, /* its one reply is a struct opened_reply */
    /* For these two a struct texts_start (texts.h) follows, and the reader is only who pays. */
    PARSER_FINDS_TEXTS,   /* it gets a VM's root, and answers each path with an int and an O_PATH descriptor */
    PARSER_LISTS_METHODS, /* it gets such a descriptor for each enum cog_source_file */
    PARSER_FINDS_HOLDERS, /* see holders.h; it runs as nobody, and the reader is only who pays */
};

/* The first packet that a parser gets. It carries up to three files, and then the reader's user namespace. */
struct parser_start {
    enum parser_kind kind;
    struct reader reader;
};

struct opened_reply {
    int status;
    struct stat file;
};

enum parser_operation {
    PARSER_FACTS,    /* struct elf_facts */
    PARSER_FUNCTION, /* struct function_reply, as far as its rows go */
    PARSER_SOURCE,   /* struct source_reply, as far as its frames go */
};

struct parser_request {
    u64 operation, address;
};

enum {
    PARSER_TIME_LIMIT_S = 5, /* for one request */
    PARSER_BEAT_MS = 250,    /* a parser sends a packet of one byte for each such amount of CPU time */
    MAX_CODE_SEGMENTS = 8,
    MAX_BUILD_ID = 40,
    MAX_FUNCTION_ROWS = 512,
    MAX_INLINE_DEPTH = 16,
    MAX_NATIVE_NAME = 1024,
};

struct code_segment {
    u64 address, offset, size;
};

/* How a file names its separate debug file, or the file that dwz moved a part of its DWARF to. */
struct debug_names {
    u32 build_id_size;
    u8 build_id[MAX_BUILD_ID];
    char link[256];
};

struct elf_facts {
    bool is_foreign; /* 32-bit, or for another processor */
    bool is_32_bit;
    bool has_debug_file;  /* the debug file that was passed matches this file */
    bool has_shared_file; /* the same for the file of shared DWARF */
    bool has_dwarf;
    u32 segment_count;
    struct code_segment segments[MAX_CODE_SEGMENTS];
    struct debug_names debug_names, shared_names;
    struct cog_build build;
};

enum saved_base {
    SAVED_NOWHERE, /* the register is unchanged */
    SAVED_BESIDE_CFA,
    SAVED_BESIDE_FP,
    SAVED_LOST,
};

enum rule_kind {
    RULE_UNKNOWN,
    RULE_CALL,
    RULE_CALL_CFA_IN_MEMORY, /* the function realigned its stack */
    RULE_SIGNAL,
    RULE_OUTERMOST,
    RULE_PLT, /* as RULE_CALL, with one more word pushed from the 11th byte of each 16 */
};

/* The registers that a rule restores. */
static const u8 unwound_registers[] = {REG_PC, REG_FP, REG_BX, REG_12, REG_13, REG_14, REG_15};

struct unwind_rule {
    s32 cfa_offset;
    u8 kind, cfa_register;
    u8 saved_base[sizeof unwound_registers];
    s16 saved_offset[sizeof unwound_registers];
};

/* A row's rule holds from `offset` bytes after the function_reply's `start` until the next row. */
struct unwind_row {
    u32 offset;
    struct unwind_rule rule;
};

/* A function, or a part of one with too many rows. It always covers the address that was asked for. */
struct function_reply {
    u64 start, end, entry;
    u32 row_count;
    char name[MAX_NATIVE_NAME]; /* empty without a symbol */
    struct unwind_row rows[MAX_FUNCTION_ROWS];
};

struct source_reply {
    u32 count;
    struct source_frame {
        u32 line;
        char name[MAX_NATIVE_NAME]; /* empty in the outermost, which its symbol names */
        char file[512];
    } frames[MAX_INLINE_DEPTH]; /* outermost first */
};
