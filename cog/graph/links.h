/* Which of an object's slots keep other objects alive, by the collector's rules. */
#pragma once

#include "cog/graph/addresses.h"

enum {
    CONTEXT_CLOSURE = 4
};

/* Adds links to a graph, with shortened addresses for targets. */
struct cog_linker {
    struct cog_graph *graph;
    struct cog_addresses *addresses;
    struct cog_vm vm;
    u64 nil, young_start, young_end;
    /* A young address means something only between the same two scavenges. Without this, it gives no link. */
    bool sees_young;
    bool has_met_young;
    struct map strong_counts; /* + 1, by the index of a weak class */
};

void cog_linker_init(struct cog_linker *linker, struct cog_graph *graph, struct cog_addresses *addresses,
                     const struct cog_vm *vm);
/* Has it read that memory from now on. */
void cog_linker_turn_to(struct cog_linker *linker, struct cog_memory *memory, bool sees_young);

void cog_link_word(struct cog_linker *linker, u64 word, u8 label);
/* `slots` is a copy of the object's, or NULL to have them read. */
void cog_link_slots(struct cog_linker *linker, struct spur_object object, u64 bytes, const u64 *slots);
/* Makes a node of the links so far. */
void cog_link_node(struct cog_linker *linker, u64 address, u32 class_index, u64 bytes);

/* The size of the object with that header, with the word before it if it has one. 0 if it makes no sense. */
u64 spur_object_bytes(const struct cog_vm *vm, struct spur_object object);
