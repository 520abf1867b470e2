/* A `vm_sources` whose listings a test supplies. */
#pragma once

#include "daemon/symbolize/source_batches.h"

struct given_sources {
    struct vm_sources *sources;
    struct accounts *accounts;
    struct jobs *jobs;
    /* It runs on a job's thread, for each method that is read. Returning false stands for a parser that fails. */
    bool (*list)(const struct cog_code *code, struct cog_listing *listing);
    _Atomic size_t listed, batches;
    _Atomic bool is_closed;
};

/* What is wanted is read once it is awaited. */
struct given_sources *given_sources_new(bool (*list)(const struct cog_code *code, struct cog_listing *listing));
/* Has all that is wanted read, as when the VM ends. */
void given_sources_end(struct given_sources *given);
/* Release every `method_source` first. */
void given_sources_free(struct given_sources *given);

/* A method without bytecodes, whose id follows from its name and `version`. */
struct cog_code *given_code(const char *name, u8 version);
/* Line N of `text` has the pcs from 10 * N on, in the method's body and in each of its blocks. The text has those in
 * the reverse of the bytecodes' order. */
struct cog_listing given_listing(const char *text, u32 block_count);
