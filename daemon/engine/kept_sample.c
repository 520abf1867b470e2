#include "daemon/engine/kept_sample.h"

#include "cog/code.h"
#include "daemon/symbolize/binary.h"

static size_t room_for(const char *text)
{
    return text ? strlen(text) + 1 : 0;
}

/* Room for all texts has been reserved, so earlier ones stay where they are. */
static const char *keep_text(struct kept_sample *kept, const char *text)
{
    if (!text)
        return NULL;
    char *copy = kept->texts.items + kept->texts.count;
    kept->texts.count = stpcpy(copy, text) + 1 - kept->texts.items;
    return copy;
}

static void let_go(struct kept_sample *kept)
{
    ARRAY_FOREACH (frame, &kept->frames) {
        binary_release(frame->binary);
        cog_code_release(frame->code);
    }
    kept->frames.count = kept->details.count = kept->texts.count = 0;
}

void kept_sample_set(struct kept_sample *kept, const struct sample *sample, const struct sample_frame *leaf)
{
    let_go(kept);
    for (uint32_t i = 0; i < sample->frame_count; i++)
        ARRAY_PUSH(&kept->frames, sample->frames[i]);
    if (leaf)
        ARRAY_PUSH(&kept->frames, *leaf);

    size_t room = room_for(sample->track.thread_name) + room_for(sample->track.process_name);
    ARRAY_FOREACH (frame, &kept->frames)
        room += room_for(frame->frame->name) + room_for(frame->frame->receiver_class);
    ARRAY_RESERVE(&kept->texts, room);
    ARRAY_RESERVE(&kept->details, kept->frames.count);
    ARRAY_FOREACH (frame, &kept->frames) {
        struct profile_frame *detail = &kept->details.items[kept->details.count++];
        *detail = *frame->frame;
        detail->name = keep_text(kept, detail->name);
        detail->receiver_class = keep_text(kept, detail->receiver_class);
        frame->frame = detail;
        cog_code_hold(frame->code);
        /* It owns the frame's library path. */
        if (frame->binary)
            binary_hold(frame->binary);
    }

    kept->sample = *sample;
    kept->sample.frames = kept->frames.items;
    kept->sample.frame_count = kept->frames.count;
    kept->sample.track.thread_name = keep_text(kept, sample->track.thread_name);
    kept->sample.track.process_name = keep_text(kept, sample->track.process_name);
}

void kept_sample_free(struct kept_sample *kept)
{
    let_go(kept);
    ARRAY_FREE(&kept->frames);
    ARRAY_FREE(&kept->details);
    ARRAY_FREE(&kept->texts);
}

size_t kept_sample_bytes(const struct kept_sample *kept)
{
    return ARRAY_BYTES(&kept->frames) + ARRAY_BYTES(&kept->details) + ARRAY_BYTES(&kept->texts);
}
