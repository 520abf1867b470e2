#include "cog/graph/frames.h"

enum {
    MAX_STACK_PAGES = 16384,
    MAX_PAGE_BYTES = 64 * 1024,
    COG_METHOD_ARGUMENTS = 8, /* a byte, also in the header of an embedded block */
};

struct stack_zone {
    const struct cog_vm *vm;
    const struct cog_layout *layout;
    u64 heap_start;
};

/* What a frame's method field and flags say. */
struct activation {
    u64 method, code_start, code_size;
    u64 argument_count;
    s64 receiver_offset; /* the frame's other objects lie below its receiver, and its arguments above its fp */
    bool is_block, has_context;
};

static struct stack_zone zone_of(const struct cog_vm *vm)
{
    return (struct stack_zone){vm, &vm->build->version->layout, cog_vm_global(vm, COG_NEW_SPACE_START)};
}

static bool read_machine_frame(const struct stack_zone *zone, u64 field, struct activation *activation)
{
    const struct cog_vm *vm = zone->vm;
    u64 code = field & ~(WORD - 1), header = cog_vm_word(vm, code);
    u64 home = header == COG_METHOD_HEADER ? code : code - (header & 0xFFFF);
    *activation = (struct activation){
        .method = cog_vm_word(vm, home + zone->layout->method.object),
        .code_start = home,
        .code_size = cog_vm_word(vm, home + zone->layout->method.block_size) & 0xFFFF,
        .argument_count = cog_vm_word(vm, code + COG_METHOD_ARGUMENTS) & 0xFF,
        .receiver_offset = (s64)MACHINE_FRAME_RECEIVER,
        .is_block = field & MACHINE_FRAME_IS_BLOCK,
        .has_context = field & MACHINE_FRAME_HAS_CONTEXT,
    };
    return cog_vm_word(vm, home) == COG_METHOD_HEADER;
}

static bool read_activation(const struct stack_zone *zone, u64 fp, struct activation *activation)
{
    const struct cog_vm *vm = zone->vm;
    u64 field = cog_vm_word(vm, fp + FRAME_METHOD), flags = cog_vm_word(vm, fp + zone->layout->frame.flags);
    if (field < zone->heap_start)
        return read_machine_frame(zone, field, activation);
    struct spur_object method = spur_object_at(vm, field);
    *activation = (struct activation){
        .method = field,
        .code_start = method.oop,
        .code_size = spur_object_bytes(vm, method),
        .argument_count = flags >> 8 & 0xFF,
        .receiver_offset = zone->layout->frame.receiver,
        .is_block = flags & INTERPRETER_FRAME_IS_BLOCK,
        .has_context = flags & INTERPRETER_FRAME_HAS_CONTEXT,
    };
    return header_format(method.header) >= FORMAT_COMPILED_CODE;
}

/* Of the receiver or closure that the caller pushed before the arguments. */
static u64 last_word(u64 fp, const struct activation *activation)
{
    return fp + 2 * WORD + activation->argument_count * WORD;
}

static bool returns_into(const struct stack_zone *zone, u64 pc, const struct activation *caller)
{
    return pc - caller->code_start < caller->code_size ||
           (pc >= cog_vm_global(zone->vm, COG_CODE_BASE) && pc < cog_vm_global(zone->vm, COG_METHOD_ZONE_BASE));
}

/* The frame that the one at `fp` has called, or 0. */
static u64 find_callee(const struct stack_zone *zone, u64 fp, const struct activation *caller, u64 sp,
                       struct activation *callee)
{
    for (u64 at = fp + caller->receiver_offset - 3 * WORD; at + FRAME_LOWEST >= sp; at -= WORD) {
        if (cog_vm_word(zone->vm, at) == fp)
            return read_activation(zone, at, callee) && last_word(at, callee) < fp + caller->receiver_offset &&
                           returns_into(zone, cog_vm_word(zone->vm, at + FRAME_CALLER_PC), caller)
                       ? at
                       : 0;
    }
    return 0;
}

/* This goes from the base frame inward, because the head of the running page is known only as it was last written out.
 * No word above that head's sp is older than the last scavenge, so none is a stale address. Returns the last fp. */
static u64 find_in_page(struct cog_live_frames *frames, const struct stack_zone *zone, const struct stack_page *page)
{
    if (!is_pointer(page->head_sp) || page->base_address - page->head_sp >= MAX_PAGE_BYTES ||
        page->base_fp - page->head_sp >= page->base_address - page->head_sp || page->head_sp < MAX_PAGE_BYTES)
        return 0;
    struct cog_live_frame frame = {.sp = page->base_fp};
    struct activation activation, callee;
    u64 fp = read_activation(zone, page->base_fp, &activation) ? page->base_fp : 0;
    for (; fp; activation = callee) {
        u64 callee_fp = fp == page->head_fp ? 0 : find_callee(zone, fp, &activation, page->head_sp, &callee);
        frame = (struct cog_live_frame){fp, fp + activation.receiver_offset, fp};
        if (callee_fp || fp == page->head_fp)
            frame.sp = callee_fp ? last_word(callee_fp, &callee) + WORD : page->head_sp;
        if (fp == page->base_fp)
            frame.caller_at = zone->layout->has_caller_in_base_frame ? fp + FRAME_CALLER_PC : page->base_address;
        ARRAY_PUSH(&frames->all, frame);
        if (!callee_fp)
            break;
        fp = callee_fp;
    }
    for (u64 at = page->head_sp; at < frame.sp; at += WORD)
        ARRAY_PUSH(&frames->unplaced_words, cog_vm_word(zone->vm, at));
    return fp;
}

void cog_find_frames(struct cog_live_frames *frames, const struct cog_vm *vm)
{
    frames->all.count = frames->unplaced_words.count = frames->running_fp = 0;
    u64 running = cog_vm_global(vm, COG_STACK_PAGE), records = cog_vm_global(vm, COG_PAGES);
    u64 fp = cog_vm_global(vm, COG_FRAME_POINTER), sp = cog_vm_global(vm, COG_STACK_POINTER);
    u64 start = cog_vm_global(vm, COG_STACK_ZONE_START), page_bytes = cog_vm_global(vm, COG_FIRST_PAGE_END) - start;
    u64 count = page_bytes ? (records - start) / page_bytes : 0;
    struct stack_zone zone = zone_of(vm);
    for (u64 i = 0; i < count && i < MAX_STACK_PAGES; i++) {
        struct stack_page page;
        u64 record = records + i * STACK_PAGE_RECORD_SIZE, base_word;
        /* Reading the base first keeps the copy of a page close in time to that of its record. */
        if (!vm->memory->read(vm->memory, &page, sizeof page, record) || !is_pointer(page.base_fp) ||
            !vm->memory->read(vm->memory, &base_word, WORD, page.base_address))
            continue;
        if (record == running) {
            page.head_fp = fp;
            page.head_sp = sp;
        }
        u64 innermost = find_in_page(frames, &zone, &page);
        frames->running_fp = record == running ? innermost : frames->running_fp;
    }
}

void cog_live_frames_clear(struct cog_live_frames *frames)
{
    ARRAY_FREE(&frames->all);
    ARRAY_FREE(&frames->unplaced_words);
}

void cog_link_frame(struct cog_linker *linker, const struct cog_live_frame *frame)
{
    const struct cog_vm *vm = &linker->vm;
    struct stack_zone zone = zone_of(vm);
    struct activation activation;
    if (!read_activation(&zone, frame->fp, &activation))
        return;
    u64 last = last_word(frame->fp, &activation);
    cog_link_word(linker, cog_vm_word(vm, frame->caller_at), CONTEXT_SENDER);
    cog_link_word(linker, activation.method, CONTEXT_METHOD);
    cog_link_word(linker, cog_vm_word(vm, last), activation.is_block ? CONTEXT_CLOSURE : CONTEXT_RECEIVER);
    if (activation.has_context)
        cog_link_word(linker, cog_vm_word(vm, frame->fp + zone.layout->frame.context), COG_TO_CONTEXT);
    for (u64 at = frame->sp; at <= frame->fp + activation.receiver_offset; at += WORD)
        cog_link_word(linker, cog_vm_word(vm, at), COG_INDEXED);
    for (u64 at = frame->fp + 2 * WORD; at < last; at += WORD)
        cog_link_word(linker, cog_vm_word(vm, at), COG_INDEXED);
}
