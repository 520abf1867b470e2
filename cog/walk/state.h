/* The walker's working state, and what it needs from its host.
 *
 * The walker is compiled twice: into the BPF program, and as plain C by cog/walker.c. Its shape is the verifier's:
 * all state is in one struct whose contents the verifier does not track, loops are callbacks, and a COG_ROUTINE is
 * verified once, apart from its callers, and so must check its pointer. Calls nest at most 8 deep, callbacks
 * included. Everything it reads is untrusted. */
#pragma once

#include "cog/layout.h"
#include "cog/stack.h"
#include "cog/target.h"
#include "cog/x86_64.h"

enum {
    COG_WINDOW_WORDS = 512,
    COG_MEMO_BITS = 11,
    COG_RECEIVER_BITS = 5,
    COG_RUN_FRAMES = 32, /* a stack page holds about as many. The verifier goes through each turn. */
    COG_HOST_HEADER_BYTES = 64,
    COG_ITEM_SLACK = sizeof(struct cog_definition) + 8 * (u64)COG_MAX_TEXT,
    COG_ITEM_ROOM = COG_ITEM_BYTES + COG_DETAIL_BYTES + COG_ITEM_SLACK,
};

/* A copy of some of the VM's memory. */
struct cog_window {
    u64 start, size;
    u64 words[COG_WINDOW_WORDS];
};

/* A piece of machine code that has a header: a method, an embedded block or an inline cache. */
struct cog_unit {
    u64 address, home; /* equal, but for an embedded block */
    u32 flags;
    struct cog_method header; /* the home's */
};

/* Something that an earlier walk read, and that holds until the epoch in its key ends. */
struct cog_memo {
    u64 key, value;
    u16 slot, home_offset, size;
    bool is_young;
};

/* Where to look for the pc of a frame that has no callee's frame to hold it. */
enum cog_pc_place {
    COG_PC_NOWHERE,
    COG_PC_IN_PROCESSOR,
    COG_PC_ON_STACK,          /* a few words from `top_sp` up */
    COG_PC_ON_STACK_OR_SAVED, /* or else in `instructionPointer` */
    COG_PC_IN_INTERPRETER,
    COG_PC_AT_PAGE_HEAD,
};

/* The making of one copy of a method. */
struct cog_copying {
    u64 start, end;  /* in the items */
    u64 code;        /* the part whose literals are being copied */
    u64 next, limit; /* the addresses of those that are left */
    u32 part, part_count, symbol_class;
    bool is_whole;
    u64 parts[COG_MAX_PARTS];
};

/* Zeroed at first, and kept from walk to walk. What is used most comes first: BPF's offsets have 16 bits. */
struct cog_walk {
    /* The host sets these. */
    struct cog_target target;
    struct registers registers;
    u64 salt; /* secret; a new one empties the name cache */
    u64 time_ns;
    u32 name_table, fp_table; /* only the host reads them */
    bool wants_lines;         /* of every frame */
    bool is_calm;             /* the VM is known to be in no full collection or code compaction */

    u64 global[COG_WALK_GLOBAL_COUNT];
    u64 old_epoch, young_epoch;
    u64 fixed_epoch; /* the old epoch in which the fixed globals were read, or 0 */
    u64 code_epoch;  /* 0 while memos of machine code cannot be trusted */
    bool makes_memos, has_entered, has_ordered_zones, has_innermost_method;
    bool lacks_globals; /* some could not be read in this walk, and their zeros must not be believed */
    u64 signal_end;     /* in a signal handler: where its frames end. `registers` are then the interrupted ones. */

    /* Where the walk stands: at a frame, or else at a context. */
    u64 fp, context;
    u64 return_pc; /* into the frame at `fp`, or 0 if unknown */
    u32 depth;
    u32 read_errors;      /* not 0 once a read has failed */
    bool has_missed_page; /* a stack page could not be read */
    u32 pc_place;         /* enum cog_pc_place */
    u64 top_sp;           /* the stack pointer of that frame or of a method above it, or 0 if it is not known */
    u64 interpreter_ip;
    u32 detail_bytes; /* of the items, those that are copies or classes */
    u32 copy_cost;
    u64 page_record; /* where `page` was read */
    struct stack_page page;
    u64 interpreter_call;               /* what cog_find_interpreter_call() last returned */
    u64 bytecodes_start, bytecodes_end; /* of the innermost frame, while its instruction pointer is looked for */

    /* Results of routines, and the variables of loops. */
    u64 header;             /* of the object that cog_follow() returned */
    bool has_missed_object; /* cog_follow() sets this when it is given no object that can be read */
    struct cog_unit unit;
    u64 header_words[COG_MAX_METHOD_HEADER / WORD];
    struct spur_context context_slots;
    struct signal_frame signal;
    u64 cursor, limit, found;
    u64 method, method_header, inner_code;
    u64 name_entry; /* of the last name that was emitted */
    u32 name_slot, name_flags;
    u64 previous_field, previous_start, previous_size; /* the last frame named, for recursion */
    u32 previous_item;
    bool previous_has_copy;
    struct cog_item item; /* the next, as far as it is known */
    u32 own_class_index;  /* of the class that was named last */

    /* Many frames have the same receiver. These are the ones of this walk whose class the reader has. */
    u64 receivers[1 << COG_RECEIVER_BITS];
    u32 receiver_classes[1 << COG_RECEIVER_BITS];
    struct {
        u64 fp, receiver;
    } run[COG_RUN_FRAMES];
    u64 fingerprint; /* of the code that is being defined */

    struct cog_window frames, scan, object;
    struct cog_copying copying;
    u8 span_bytes[COG_SPAN_BYTES + COG_MAX_SPAN + WORD];
    struct cog_memo memos[1 << COG_MEMO_BITS];

    /* The result comes last, so that a host can send it from where it is, with more before and after it. */
    u8 host_header[COG_HOST_HEADER_BYTES];
    struct cog_stack stack;
    u8 items[COG_ITEM_ROOM];
};

/* A loop's step returns COG_AGAIN or COG_STOP. */
struct cog_loop {
    struct cog_walk *walk;
};

enum {
    COG_AGAIN,
    COG_STOP,
};

/* On failure it returns false, leaves zeros, and sets walk->read_errors. */
COG_INLINE bool cog_host_read(struct cog_walk *walk, void *to, u32 size, u64 address);
COG_INLINE void cog_host_repeat(struct cog_walk *walk, u32 limit, long (*step)(u32 index, struct cog_loop *loop));
/* Other walks may write them at any time. */
COG_INLINE volatile struct cog_caches *cog_host_caches(struct cog_walk *walk);
COG_INLINE const struct cog_fp_range *cog_host_fp_range(struct cog_walk *walk, u32 index);

/* Hides what the compiler knows of a value, so that the bound that follows stays where the verifier can see it. */
#define COG_OPAQUE(value) __asm__ volatile("" : "+r"(value))

COG_INLINE u64 cog_at_most(u64 value, u64 limit)
{
    COG_OPAQUE(value);
    if (value > limit)
        value = limit;
    COG_OPAQUE(value);
    return value;
}
