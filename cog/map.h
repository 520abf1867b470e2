/* From where a frame is, in machine code or in bytecodes, to a block and an instruction of its method. A map is made in
 * linear time, never changes, and trusts nothing that it is made from. */
#pragma once

#include "cog/code.h"
#include "cog/stack.h"
#include "cog/target.h"

struct cog_map;

/* For one part of `code`. `machine` is the whole CogMethod of that part, or NULL if it is interpreted. The map keeps no
 * pointer to any argument. */
struct cog_map *cog_map_new(const struct cog_code *code, u32 part, const u8 *machine, size_t machine_size,
                            const struct cog_layout *layout) __attribute__((returns_nonnull));
void cog_map_free(struct cog_map *map);

/* The memory that it holds. */
size_t cog_map_bytes(const struct cog_map *map);

/* The block, or the pc, is COG_UNKNOWN unless it is sure. A primitive and the building of a frame are at the first pc
 * of their method or block. */
struct cog_spot cog_map_find(const struct cog_map *map, enum cog_position kind, u32 offset);

/* Whether the processor, if it is at that offset, surely has the receiver in the register in which Cog passes one. In a
 * block that is `self`, and not the closure. At a method's entry point, its class has yet to be checked. */
bool cog_map_holds_receiver(const struct cog_map *map, u32 machine_offset);
