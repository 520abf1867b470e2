/* The frames in the stack pages, and what they hold. A frame's address is its frame pointer. */
#pragma once

#include "cog/graph/links.h"

struct cog_live_frame {
    u64 fp, sp;
    u64 caller_at; /* the word that has its caller's frame or context */
};

struct cog_live_frames {
    ARRAY(struct cog_live_frame) all;
    u64 running_fp;            /* the innermost that is known of the running Process, or 0 */
    ARRAY(u64) unplaced_words; /* they lie in a page that is in use, and in no frame that could be made out */
};

/* It reads all that cog_link_frame() will. */
void cog_find_frames(struct cog_live_frames *frames, const struct cog_vm *vm);
void cog_live_frames_clear(struct cog_live_frames *frames);

void cog_link_frame(struct cog_linker *linker, const struct cog_live_frame *frame);
