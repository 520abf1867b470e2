/* The details of the frames that a reading of Processes has met. A walk's own last only until the next walk. */
#pragma once

#include "cog/names.h"
#include "util/text_table.h"

enum {
    COG_MAX_SITE_BYTES = 16 << 20,
    COG_NO_SITE = 0, /* the frame's details were not kept */
};

/* One place in one version of a method, with one class of receiver. */
struct cog_site {
    u32 name;             /* the caller's number for the frame's name */
    const char *receiver; /* NULL if its class is the method's own */
    const struct cog_code *code;
    u64 code_id;
    struct cog_spot spot;
};

/* A zeroed table is empty. */
struct cog_sites {
    ARRAY(struct cog_site) all;
    struct map numbers, code_by_id; /* the code is held */
    struct text_table receivers;
    size_t bytes;
};

static inline bool cog_sites_are_full(const struct cog_sites *sites)
{
    return sites->bytes >= COG_MAX_SITE_BYTES;
}

/* For a frame that has a name. Equal sites get equal numbers, from 1. A new one gets COG_NO_SITE once the table is
 * full. */
u32 cog_sites_number(struct cog_sites *sites, u32 name, const struct cog_frame *frame);

/* NULL for COG_NO_SITE. */
static inline const struct cog_site *cog_sites_at(const struct cog_sites *sites, u32 number)
{
    return number == COG_NO_SITE ? NULL : &sites->all.items[number - 1];
}

void cog_sites_clear(struct cog_sites *sites);
