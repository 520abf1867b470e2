/* The words of Smalltalk, as Cuis, Pharo and Squeak spell them. What `|`, `-`, `<` or `^` is depends on where it
 * stands, so the parser asks for what it expects. Each function takes that and the space after it, or returns false and
 * takes nothing. Where the dialects disagree it follows the usual reading: a wrong one will not match the bytecodes. */
#pragma once

#include "cog/source/chunk.h"

struct cog_scanner {
    const wchar_t *at, *end;
    u32 line;       /* of `at` */
    u32 last_line;  /* where the last word ended */
    bool is_broken; /* a comment or a literal had no end; the scanner is then at the end of the text */
};

struct cog_scanner cog_scanner_start(const struct cog_chunk *chunk);

bool cog_scan_exactly(struct cog_scanner *scanner, const wchar_t *word);

/* These append the word to `selector`, unless that is NULL. */
bool cog_scan_name(struct cog_scanner *scanner, struct buffer *selector);
bool cog_scan_unary(struct cog_scanner *scanner, struct buffer *selector); /* a name that is no keyword */
bool cog_scan_keyword(struct cog_scanner *scanner, struct buffer *selector);
bool cog_scan_binary(struct cog_scanner *scanner, struct buffer *selector);

bool cog_scan_assignment(struct cog_scanner *scanner); /* the arrow alone */
bool cog_scan_literal(struct cog_scanner *scanner);
bool cog_scan_pragma(struct cog_scanner *scanner, bool *is_primitive);
