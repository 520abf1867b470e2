/* Knows what the compilers of Cuis, Pharo and Squeak make of each piece of text. */
#pragma once

#include "cog/source/outline.h"
#include "cog/source/syntax.h"

/* Gives the landmarks their lines, and the listing its block numbers. */
enum cog_listing_fault cog_match(const struct cog_syntax *syntax, const char *selector, struct cog_outline *outline,
                                 struct cog_listing *listing);
