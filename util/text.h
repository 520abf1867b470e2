/* Makes bytes from outside into text that is safe in a file, a page or a terminal. */
#pragma once

#include "util/buffer.h"

#include <stdint.h>

/* Appends one character as UTF-8. A control character, or one that reorders or breaks a line, is spelled `\xNN` or
 * `\uNNNN`; a value that is no character, or that XML forbids, becomes U+FFFD. */
void text_append_character(struct buffer *text, uint32_t code);

/* Appends bytes that are UTF-8 if they are valid as such, and Latin-1 otherwise, as text_append_character does. */
void text_append_bytes(struct buffer *text, const void *bytes, size_t size);

/* The same as a new string. Cleaning clean text changes nothing. */
char *text_clean(const char *text);

/* The same, but line feeds and tabs stay. */
char *text_clean_lines(const char *text);

/* Cleans into a fixed field, and cuts between characters where it does not fit. */
void text_copy_clean(char *field, size_t field_size, const char *text);
