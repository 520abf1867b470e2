#include "daemon/symbolize/sources.h"

void listing_place_frame(const struct cog_listing *listing, struct profile_frame *frame, struct profile *profile)
{
    static const struct cog_listing unread = {.fault = COG_TEXT_WAS_NOT_READ};
    if (!frame->method)
        return;
    listing = listing ?: &unread;
    if (profile)
        profile_add_source(profile,
                           &(struct profile_source){frame->method, listing->text, cog_listing_reason(listing->fault)});
    if (frame->block == PROFILE_UNKNOWN)
        return;
    if (frame->bytecode_pc && frame->bytecode_pc != PROFILE_UNKNOWN)
        frame->line = cog_listing_line(listing, (struct cog_spot){frame->block, frame->bytecode_pc});
    if (frame->line)
        frame->bytecode_pc = 0;
    if (frame->block)
        frame->block = cog_listing_block(listing, frame->block);
}
