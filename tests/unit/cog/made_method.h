/* A method made from words, in Sista bytecodes, and a pair of files in memory. For the reader's tests and fuzzer.
 *
 *   push nil dup pop       `push` is any variable
 *   #size #+ #at:put:      sends
 *   store store-pop
 *   if-true>a if-false>a   jumps to the label `a:`, which is any small letter
 *   jump>a
 *   block>a                an embedded block, up to that label
 *   array2 shared          a brace of 2; the Array of shared temporaries
 *   ^ ^self ]              returns; the last from a block
 *   primitive60
 *   %FC                    any byte, as in a trailer
 *
 * A word may end in =LINE, for the line that is expected of it. */
#pragma once

#include "cog/source/reader.h"

struct made_method {
    struct cog_code *code; /* NULL if the words are too many */
    ARRAY(struct cog_line) expected;
};

struct made_method make_method(const char *selector, const char *words);
void made_method_clear(struct made_method *method);

/* One of the files has `bytes` at `offset`, `heading` at its start, and question marks between. The other is missing.
 */
struct made_files {
    struct cog_source_files files; /* first, so that its function can find the rest */
    enum cog_source_file file;
    u64 offset;
    const char *heading, *bytes;
    size_t size;
    int error; /* of every read, or 0 */
};

struct cog_listing list_made(const char *dialect, struct made_files files, const struct cog_code *code);
