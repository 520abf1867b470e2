#include "daemon/symbolize/live_frames.h"

#include "profile/detail.h"

static void note_method(struct lineless *lineless, const char *name)
{
    int order = lineless->method ? strcmp(name, lineless->method) : -1;
    lineless->has_others |= lineless->method && order != 0;
    if (order < 0) {
        free(lineless->method);
        lineless->method = xstrdup(name);
    }
}

void live_frames_place(struct live_frames *frames, const struct cog_listing *listing, struct profile_frame *frame)
{
    if (!frame->method)
        return;
    enum cog_listing_fault fault = listing ? listing->fault : COG_TEXT_WAS_NOT_READ;
    listing_place_frame(listing, frame, NULL);
    bool shows_pc = frame->bytecode_pc && frame->bytecode_pc != PROFILE_UNKNOWN;
    if (fault != COG_LISTED || shows_pc)
        note_method(&frames->lineless[fault], method_of_frame_name(frame->name));
    if (fault == COG_TEXT_WAS_NOT_READ && frame->block)
        frame->block = PROFILE_UNKNOWN;
    if (fault == COG_TEXT_WAS_NOT_READ && shows_pc && frames->hides_passing_pcs)
        frame->bytecode_pc = PROFILE_UNKNOWN;
}

char *live_frames_note(const struct live_frames *frames, enum cog_listing_fault fault)
{
    const struct lineless *lineless = &frames->lineless[fault];
    const char *more = lineless->has_others ? " The same goes for other methods." : "";
    if (!lineless->method)
        return NULL;
    if (fault == COG_LISTED)
        return xasprintf("%s shows a pc where its source does not tell the line for certain.%s", lineless->method,
                         more);
    const char *lack = frames->details & DETAIL_LINE    ? "has no lines"
                       : fault == COG_TEXT_WAS_NOT_READ ? "has no numbers for its blocks"
                                                        : "has its blocks numbered in the order of its bytecodes";
    return xasprintf("%s %s, because %s.%s", lineless->method, lack, cog_listing_reason(fault), more);
}

void live_frames_clear(struct live_frames *frames)
{
    for (size_t i = 0; i < COUNT_OF(frames->lineless); i++) {
        free(frames->lineless[i].method);
        frames->lineless[i] = (struct lineless){0};
    }
}
