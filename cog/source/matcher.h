/* Knows what the compilers of Cuis, Pharo and Squeak make of each piece of text. */
#pragma once

#include "cog/source/outline.h"
#include "cog/source/syntax.h"
#include "cog/source/trailer.h"

/* Gives the landmarks their lines, and the listing its block numbers. */
enum cog_listing_fault cog_match(enum cog_source_dialect dialect, const struct cog_syntax *syntax, const char *selector,
                                 struct cog_outline *outline, struct cog_listing *listing);
