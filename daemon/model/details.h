/* How a sink keeps only the details that it wants of a sample's frames. */
#pragma once

#include "cog/names.h"
#include "daemon/model/sample.h"

_Static_assert(COG_UNKNOWN == PROFILE_UNKNOWN, "a spot is copied as it is");

/* Makes `frame` of a method that has a name. It points to `details`, which this fills too. */
static inline void sample_frame_set_method(struct sample_frame *frame, struct profile_frame *details,
                                           const struct cog_frame *walked, enum serial_source source)
{
    *details = (struct profile_frame){
        .name = walked->name,
        .kind = walked->is_pic ? FRAME_VM : FRAME_SMALLTALK,
        .receiver_class = walked->receiver,
        .block = walked->spot.block,
        .bytecode_pc = walked->spot.pc,
        .method = walked->code_id,
    };
    *frame = (struct sample_frame){
        .serial = frame_serial(source, walked->serial),
        .frame = details,
        .code = walked->code,
        .receiver_number = walked->receiver_number,
    };
}

/* The frame with just what those details need. A pc belongs to a block, so DETAIL_LINE keeps that too. */
struct profile_frame sample_frame_with(const struct sample_frame *frame, enum frame_detail details);

/* Two frames with one serial and one variant are the same in those details. A frame that has none of them gives 0. */
static inline uint64_t sample_frame_variant(const struct sample_frame *frame, enum frame_detail details)
{
    /* A copy is too small for more blocks or a higher pc, so the masks cut only PROFILE_UNKNOWN. */
    uint64_t block = details & (DETAIL_BLOCK | DETAIL_LINE) ? frame->frame->block & 0x3FFF : 0;
    uint64_t pc = details & DETAIL_LINE ? frame->frame->bytecode_pc & 0x3FFFF : 0;
    return (details & DETAIL_RECEIVER ? (uint64_t)frame->receiver_number << 32 : 0) | block << 18 | pc;
}
