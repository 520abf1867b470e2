/* The texts of one VM's methods. They are read in the background, in batches, by a parser that has no more rights than
 * the VM's user. All of this is safe from any thread. What was wanted while the VM's samples came is read even if the
 * VM has ended by then; after that its files are closed, and anything more is COG_TEXT_WAS_NOT_READ. */
#pragma once

#include "cog/source/listing.h"
#include "profile/profile.h"

/* It is counted. Both take NULL. */
struct vm_sources;
struct vm_sources *vm_sources_hold(struct vm_sources *sources);
void vm_sources_release(struct vm_sources *sources);

/* One version of one method of one VM. It is counted. */
struct method_source;

/* Never blocks. Returns a new reference, or NULL if `sources` is NULL or its user has no room for more. */
struct method_source *sources_want(struct vm_sources *sources, const struct cog_code *code);
struct method_source *method_source_hold(struct method_source *source);
void method_source_release(struct method_source *source);

u64 method_source_id(const struct method_source *source);

/* NULL for NULL, and until it has been read. It then stays as it is for as long as `source` is held. Where the reading
 * failed for a reason that may pass, a later sources_want() gives another `method_source`, which is read anew. */
const struct cog_listing *method_source_listing(const struct method_source *source);

/* Has these read now, and waits until they are, or until that monotonic time. Not for the engine's loop. Any of them
 * may be NULL. */
void sources_await(struct method_source *const *wanted, size_t count, u64 deadline_ns);

/* Turns a frame as it was sampled into one as it is shown: gives it its line, and its block's number in the text. Adds
 * the text, or why there is none, to the profile unless that is NULL. `listing` is NULL if it was not read. */
void listing_place_frame(const struct cog_listing *listing, struct profile_frame *frame, struct profile *profile);
