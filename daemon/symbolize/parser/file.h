/* One ELF file and its debug file, inside a parser. A parser exits when it is done, so nothing here is freed. */
#pragma once

#include "daemon/symbolize/parser/demangle.h"
#include "util/array.h"

#include <elfutils/libdw.h>
#include <gelf.h>

struct function_symbol {
    u64 start, end;
    const char *name;
    int rank; /* among aliases the lowest wins */
};

struct code_scope {
    u64 start, end;
    Dwarf_Die die;
};

struct source_unit {
    Dwarf_Die die;
    bool is_indexed;
    ARRAY(struct code_scope) scopes; /* each function, then the calls inlined in it, outer ones first */
};

struct unit_range {
    u64 start, end;
    struct source_unit *unit;
};

struct elf_file {
    Elf *elf, *debug, *shared; /* the last two are NULL unless they belong to `elf` */

    /* Loaded on first use. */
    bool has_symbols, has_dwarf;
    ARRAY(struct function_symbol) symbols;
    Dwarf_CFI *cfi;
    Dwarf *dwarf;
    ARRAY(struct unit_range) units;
};

/* file.c */
bool elf_file_open(struct elf_file *file, int fd, int debug_fd, int shared_fd);
/* Reads .gnu_debugaltlink. The names stay empty if there is none. */
void elf_file_shared_names(const struct elf_file *file, struct debug_names *names);
Elf_Scn *elf_section(Elf *elf, const char *name);
void elf_file_visit_symbols(struct elf_file *file, void (*visit)(void *, const char *name, const GElf_Sym *),
                            void *context);

/* facts.c, function.c and source.c: one for each parser_operation. The last two return the size of the reply. */
void elf_file_facts(struct elf_file *file, struct elf_facts *facts);
size_t elf_file_function(struct elf_file *file, u64 address, struct function_reply *reply);
size_t elf_file_source(struct elf_file *file, u64 address, struct source_reply *reply);

/* rules.c: the rule at `address`, which holds until `*end`. */
struct unwind_rule elf_file_rule(struct elf_file *file, u64 address, u64 *end);
bool elf_file_has_frame_information(struct elf_file *file, u64 address);

/* source.c */
struct source_unit *elf_file_unit(struct elf_file *file, u64 address);

/* locals.c */
void elf_file_find_interpreter_fp(struct elf_file *file, struct cog_build *build);

/* stores.c */
void elf_file_read_interpreter(struct elf_file *file, struct elf_facts *facts);
