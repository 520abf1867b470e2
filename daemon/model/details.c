#include "daemon/model/details.h"

struct profile_frame sample_frame_with(const struct sample_frame *frame, enum frame_detail details)
{
    struct profile_frame kept = *frame->frame;
    if (!(details & DETAIL_RECEIVER))
        kept.receiver_class = NULL;
    if (!(details & (DETAIL_BLOCK | DETAIL_LINE)))
        kept.block = 0;
    if (!(details & DETAIL_LINE))
        kept.bytecode_pc = 0;
    if ((!kept.block || kept.block == PROFILE_UNKNOWN) && (!kept.bytecode_pc || kept.bytecode_pc == PROFILE_UNKNOWN))
        kept.method = 0;
    return kept;
}
