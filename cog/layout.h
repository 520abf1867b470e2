/* How 64-bit Spur lays out objects, and Cog its methods, frames and stack pages. */
#pragma once

#include "cog/types.h"

#define WORD 8ULL

enum {
    CLASS_INDEX_FORWARDER = 8,
    CLASS_INDEX_CONTEXT = 36,
    CLASS_INDEX_EMBEDDED_CLOSURE = 37,
    CLASS_INDEX_FULL_CLOSURE = 38,

    FORMAT_INDEXED = 2,
    FORMAT_FIXED_AND_INDEXED = 3,
    FORMAT_LAST_POINTERS = 5,
    FORMAT_WORDS32 = 10,
    FORMAT_WORDS16 = 12,
    FORMAT_BYTES = 16,
    FORMAT_COMPILED_CODE = 24,

    CLASSES_PER_PAGE = 1024, /* of the class table */
    OVERFLOW_SLOTS = 255,    /* the real count is in the word before the header */

    TRUE_FROM_NIL = 4 * WORD, /* old space begins with nil, false and true */

    SPECIAL_SCHEDULER = 3,
    SPECIAL_SMALLTALK = 8,
    BINDING_VALUE = 1,
    METHOD_STATE_SELECTOR = 1,
    CLOSURE_OUTER_CONTEXT = 0,
    CLOSURE_CODE = 1, /* its CompiledBlock, or where an embedded block starts */
    FULL_CLOSURE_RECEIVER = 3,
    CONTEXT_SENDER = 0,
    CONTEXT_PC = 1,
    CONTEXT_METHOD = 3,
    CONTEXT_RECEIVER = 5,
    SCHEDULER_READY_LISTS = 0,
    SCHEDULER_ACTIVE_PROCESS = 1,
    PROCESS_SUSPENDED_CONTEXT = 1,
    PROCESS_PRIORITY = 2,
    PROCESS_LIST = 3,
    CLASS_SUPERCLASS = 0,
    CLASS_FORMAT = 2,

    GC_PHASE_SCAVENGE = 1,
    GC_PHASE_COMPACTION = 2,
    GC_MODE_FULL = 1,
    GC_MODE_SCAVENGE = 2,
    GC_MODE_MAYBE_FULL = 1 << 16, /* not the VM's own */
    MARK_ON_TENURE = 5,
};

/* The Stack VM shows only when it marks. The rest of its full collection begins with a scavenge that marks what it
 * tenures, and ends by noting the time. The first instructions of the next scavenge look the same. */
COG_INLINE u64 cog_gc_mode(u64 stated_mode, u64 tenure_criterion, u64 start_us, u64 end_us)
{
    return !stated_mode && tenure_criterion == MARK_ON_TENURE && start_us >= end_us ? GC_MODE_MAYBE_FULL : stated_mode;
}

COG_INLINE bool gc_mode_may_be_full(u64 mode)
{
    return mode == GC_MODE_FULL || mode == GC_MODE_MAYBE_FULL;
}

COG_INLINE bool is_pointer(u64 oop)
{
    return oop && oop % WORD == 0;
}

COG_INLINE bool is_small_integer(u64 oop)
{
    return (oop & 7) == 1;
}

COG_INLINE u64 slot_address(u64 oop, u64 index)
{
    return oop + WORD + index * WORD;
}

COG_INLINE u32 header_class_index(u64 header)
{
    return header & 0x3FFFFF;
}

COG_INLINE u32 header_format(u64 header)
{
    return header >> 24 & 0x1F;
}

COG_INLINE u32 header_hash(u64 header)
{
    return header >> 32 & 0x3FFFFF;
}

COG_INLINE u32 header_slots(u64 header)
{
    return header >> 56;
}

COG_INLINE bool header_is_pinned(u64 header)
{
    return header >> 30 & 1;
}

COG_INLINE bool header_is_marked(u64 header)
{
    return header >> 55 & 1;
}

/* The count in the word before a header with OVERFLOW_SLOTS. */
COG_INLINE u64 overflow_slots(u64 word)
{
    return word << 8 >> 8;
}

/* For a header without OVERFLOW_SLOTS. Every object has room for the slot that a forwarder needs. */
COG_INLINE u64 bytes_of_small_object(u64 header)
{
    return WORD + (header_slots(header) ?: 1) * WORD;
}

/* The class and the count of slots. */
COG_INLINE u32 header_shape(u64 header)
{
    return header_slots(header) << 24 | header_class_index(header);
}

/* Without the bits that the collector flips. */
COG_INLINE u64 header_identity(u64 header)
{
    return header & 0xFF3FFFFF1F3FFFFF;
}

COG_INLINE bool header_is_text(u64 header)
{
    u32 format = header_format(header);
    return (format >= FORMAT_BYTES && format < FORMAT_COMPILED_CODE) || (format & ~1U) == FORMAT_WORDS32;
}

COG_INLINE u64 header_text_size(u64 header)
{
    u32 format = header_format(header);
    u64 unused = format >= FORMAT_BYTES ? format & 7 : (format & 1) * 4;
    return header_slots(header) ? header_slots(header) * WORD - unused : 0;
}

COG_INLINE u64 method_literal_count(u64 method_header)
{
    return method_header >> 3 & 0x7FFF;
}

COG_INLINE u64 method_argument_count(u64 method_header)
{
    return method_header >> 27 & 0xF;
}

/* The pc, as the image counts it, of the byte at that distance from the start of its method. */
COG_INLINE u64 pc_at_offset(u64 offset)
{
    return offset - WORD + 1;
}

COG_INLINE bool method_has_primitive(u64 method_header)
{
    return method_header >> 19 & 1;
}

struct spur_context {
    u64 header, sender, pc, stack_pointer, method, closure, receiver;
};

/* What is read of a CogMethod or an inline cache; `struct cog_layout` has the offsets past the first 12 bytes. An
 * embedded block's header has those 12 alone, with the distance to its home in the low 16 bits of the first word. */
struct cog_method {
    u64 object_header;
    u32 flags;
    u16 block_size, block_entry_offset;
    u64 method_object, method_header, selector;
};

/* Every CogMethod has this header, except while code compaction has put the distance it will move in its place. So
 * this one test both recognises a method and refuses one whose address cannot be trusted. The numbering of `cmType`
 * differs between versions, and is not needed beyond "free". */
#define COG_METHOD_HEADER 0x008000000A000035ULL

/* The code begins with the call that reports a stack overflow or a failed class check. */
#define COG_ABORT_BYTES 8

COG_INLINE bool cog_method_is_live(u32 flags)
{
    return (flags >> 8 & 7) > 1;
}

COG_INLINE u32 cog_method_stack_check_offset(u32 flags)
{
    return flags >> 20;
}

/* Offsets from a frame pointer, and the flags in its method field and in an interpreter frame's flag word. */
#define FRAME_CALLER_PC (+WORD)
#define FRAME_METHOD (-WORD)
#define FRAME_LOWEST (-3 * WORD) /* of the words that every frame has */
#define MACHINE_FRAME_RECEIVER (-3 * WORD)
#define FRAME_LOWEST_READ (-5 * WORD)

/* The words from FRAME_LOWEST_READ up. `struct cog_layout` says what the first four hold in an interpreter frame. */
struct frame_words {
    u64 below_method[4], method, caller, caller_pc;
};

COG_INLINE u64 frame_word_index(s64 offset)
{
    return (offset - FRAME_LOWEST_READ) / WORD % 4;
}

enum {
    MACHINE_FRAME_HAS_CONTEXT = 1,
    MACHINE_FRAME_IS_BLOCK = 2,
    INTERPRETER_FRAME_HAS_CONTEXT = 0xFF << 16,
    INTERPRETER_FRAME_IS_BLOCK = 1 << 24,
};

struct stack_page {
    u64 stack_limit, head_sp, head_fp, base_fp, base_address;
};

#define STACK_PAGE_RECORD_SIZE 80
