#include "cog/graph/links.h"

#include "cog/heap/classes.h"

enum {
    FORMAT_WEAK = 4,
    FORMAT_EPHEMERON = 5,
    CONTEXT_STACK_POINTER = 2,
    CONTEXT_FIXED_SLOTS = 6,
    WORDS_AT_ONCE = 8192,
};

void cog_linker_init(struct cog_linker *linker, struct cog_graph *graph, struct cog_addresses *addresses,
                     const struct cog_vm *vm)
{
    *linker = (struct cog_linker){graph,
                                  addresses,
                                  *vm,
                                  .nil = cog_vm_global(vm, COG_NIL),
                                  .young_start = cog_vm_global(vm, COG_NEW_SPACE_START),
                                  .young_end = cog_vm_global(vm, COG_OLD_SPACE_START)};
}

void cog_linker_turn_to(struct cog_linker *linker, struct cog_memory *memory, bool sees_young)
{
    linker->vm.memory = memory;
    linker->sees_young = sees_young;
    map_free(&linker->strong_counts);
}

static u32 shorten(struct cog_linker *linker, u64 address)
{
    u32 shortened = cog_address_shorten(linker->addresses, address);
    if (shortened == COG_NO_NODE)
        linker->graph->limit = COG_PAST_BYTES;
    return shortened;
}

void cog_link_word(struct cog_linker *linker, u64 word, u8 label)
{
    /* Links to nil, false and true would be half of all. */
    if (!is_pointer(word) || word - linker->nil <= TRUE_FROM_NIL)
        return;
    if (!linker->sees_young && word >= linker->young_start && word < linker->young_end)
        linker->has_met_young = true;
    else
        cog_graph_add_link(linker->graph, shorten(linker, word), label);
}

void cog_link_node(struct cog_linker *linker, u64 address, u32 class_index, u64 bytes)
{
    u32 shortened = shorten(linker, address);
    if (linker->graph->limit)
        return;
    ARRAY_PUSH(&linker->addresses->of_nodes, shortened);
    cog_graph_add_node(linker->graph, cog_graph_class_kind(linker->graph, class_index), bytes);
}

static u64 word_of(const struct cog_linker *linker, struct spur_object object, const u64 *slots, u64 index)
{
    return slots ? slots[index] : cog_vm_word(&linker->vm, slot_address(object.oop, index));
}

/* A jitted method has given its header to its CogMethod. */
static u64 literal_count(const struct cog_linker *linker, struct spur_object method, u64 first_slot)
{
    const struct cog_vm *vm = &linker->vm;
    if (is_small_integer(first_slot))
        return method_literal_count(first_slot);
    u64 header = cog_vm_word(vm, first_slot + vm->build->version->layout.method.header);
    u64 owner = cog_vm_word(vm, first_slot + vm->build->version->layout.method.object);
    /* A young method may have moved since it was copied. */
    return is_small_integer(header) && (owner == method.oop || method.oop < linker->young_end)
               ? method_literal_count(header)
               : 0;
}

static u64 fixed_count(struct cog_linker *linker, u32 class_index)
{
    u64 count = map_get(&linker->strong_counts, class_index);
    if (!count) {
        count = spur_instance_size(&linker->vm, spur_class_at(&linker->vm, class_index)) + 1;
        map_put(&linker->strong_counts, class_index, count);
    }
    return count - 1;
}

/* How many of its first slots hold on to what they point to. It has at least one. */
static u64 strong_count(struct cog_linker *linker, struct spur_object object, const u64 *slots, u64 count)
{
    u32 format = header_format(object.header), class_index = header_class_index(object.header);
    if (class_index == CLASS_INDEX_FORWARDER)
        return 1;
    if (class_index == CLASS_INDEX_CONTEXT && count >= CONTEXT_FIXED_SLOTS) {
        u64 depth = word_of(linker, object, slots, CONTEXT_STACK_POINTER);
        return CONTEXT_FIXED_SLOTS + (is_small_integer(depth) ? depth >> 3 : 0);
    }
    if (format >= FORMAT_COMPILED_CODE)
        return 1 + literal_count(linker, object, word_of(linker, object, slots, 0));
    return format == FORMAT_WEAK ? fixed_count(linker, class_index) : format <= FORMAT_LAST_POINTERS ? count : 0;
}

static void link_first_slot(struct cog_linker *linker, struct spur_object object, u64 word)
{
    u32 format = header_format(object.header);
    if (header_class_index(object.header) == CLASS_INDEX_CONTEXT && is_small_integer(word))
        cog_link_word(linker, word - 1, COG_TO_FRAME);
    else if (format < FORMAT_COMPILED_CODE)
        cog_link_word(linker, word, format == FORMAT_EPHEMERON ? COG_KEY : format == FORMAT_INDEXED ? COG_INDEXED : 0);
}

void cog_link_slots(struct cog_linker *linker, struct spur_object object, u64 bytes, const u64 *slots)
{
    u32 format = header_format(object.header);
    u64 count = header_slots(object.header) == OVERFLOW_SLOTS ? bytes / WORD - 2 : header_slots(object.header);
    /* A forwarder may have been an object without slots. An object may have been shortened since it was measured. */
    count = header_class_index(object.header) == CLASS_INDEX_FORWARDER ? 1 : count < bytes / WORD ? count : 0;
    u64 strong = count ? strong_count(linker, object, slots, count) : 0;
    u64 first_indexed = format == FORMAT_INDEXED || format >= FORMAT_COMPILED_CODE ? 0 : COG_INDEXED;
    strong = strong < count ? strong : count;

    u64 words[WORDS_AT_ONCE];
    for (u64 start = 0; start < strong && !linker->graph->limit; start += WORDS_AT_ONCE) {
        u64 end = strong - start < WORDS_AT_ONCE ? strong : start + WORDS_AT_ONCE;
        struct cog_memory *memory = linker->vm.memory;
        if (!slots && !memory->read(memory, words, (end - start) * WORD, slot_address(object.oop, start)))
            return;
        const u64 *part = slots ? slots + start : words;
        if (start == 0)
            link_first_slot(linker, object, part[0]);
        for (u64 i = start ?: 1; i < end; i++)
            cog_link_word(linker, part[i - start], i < first_indexed ? i : COG_INDEXED);
    }
}

u64 spur_object_bytes(const struct cog_vm *vm, struct spur_object object)
{
    u64 count = header_slots(object.header);
    if (!object.header || count != OVERFLOW_SLOTS)
        return object.header ? bytes_of_small_object(object.header) : 0;
    u64 overflow = cog_vm_word(vm, object.oop - WORD);
    count = overflow_slots(overflow);
    bool fits = count > 0 && count < ((u64)COG_MAX_GRAPH_GIB << 30) / WORD;
    return header_slots(overflow) == OVERFLOW_SLOTS && fits ? (count + 2) * WORD : 0;
}
