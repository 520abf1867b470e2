/* Clean text (util/text.h) as a JSON string or as XML content, for files too large to build in memory. */
#pragma once

#include <stdint.h>
#include <stdio.h>

/* With its quotes. NULL gives "". The result is to be freed. */
char *quote_json(const char *text);
void quote_write_json(FILE *out, const char *text);

/* Safe in an element and in an attribute. */
void quote_write_xml(FILE *out, const char *text);

/* What fprintf does, several times faster. */
void write_decimal(FILE *out, uint64_t number);
