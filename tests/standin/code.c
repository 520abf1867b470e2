#include "tests/standin/code.h"

#include <string.h>

#include "tests/standin/globals.h"

#define EMIT(...) emit((const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

enum {
    RAX,
    RSP = 4,
    RBP
};

enum {
    TYPE_METHOD = 5 << 8,
    IS_FULL_BLOCK = 1 << 12,
    STACK_CHECK_OFFSET_SHIFT = 20,
    FRAME_IS_BLOCK = 2,
    ENTRY_OFFSET = 8, /* after the call that reports a failed check */
};

static uint8_t *next;
static uintptr_t method_abort;

static void emit(const void *bytes, size_t size)
{
    memcpy(next, bytes, size);
    next += size;
}

static void emit_32(uint32_t value)
{
    emit(&value, sizeof value);
}

static void emit_relative(uintptr_t target)
{
    emit_32(target - (code_here() + 4));
}

static void align(void)
{
    while (code_here() % WORD_BYTES)
        EMIT(0xCC);
}

uintptr_t code_here(void)
{
    return (uintptr_t)next;
}

/* As in Cog, %rbx points among the globals. */
static void emit_global_access(uint8_t opcode, unsigned reg, volatile uintptr_t *global)
{
    EMIT(0x48, opcode, 0x83 | reg << 3);
    emit_32((uintptr_t)global - (uintptr_t)&framePointer);
}

static void emit_store(unsigned reg, volatile uintptr_t *global)
{
    emit_global_access(0x89, reg, global);
}

static void emit_load(unsigned reg, volatile uintptr_t *global)
{
    emit_global_access(0x8B, reg, global);
}

static void emit_constant(uintptr_t value)
{
    EMIT(0x48, 0xB8); /* movabs $value, %rax */
    emit(&value, sizeof value);
}

static void emit_return_to_smalltalk_stack(void)
{
    emit_load(RSP, &stackPointer);
    emit_load(RBP, &framePointer);
}

static void emit_call_on_c_stack(void (*function)(void))
{
    emit_store(RBP, &framePointer);
    emit_store(RSP, &stackPointer);
    emit_load(RSP, &CStackPointer);
    emit_constant((uintptr_t)function);
    EMIT(0xFF, 0xD0); /* call *%rax */
    emit_return_to_smalltalk_stack();
}

static uintptr_t trampoline_begin(const char *name)
{
    align();
    trampolineAddresses[trampolineTableIndex] = (uintptr_t)name;
    trampolineAddresses[trampolineTableIndex + 1] = code_here();
    trampolineTableIndex += 2;
    return code_here();
}

struct trampolines code_create(void *zone, void (*check_for_interrupts)(void))
{
    struct trampolines trampolines;
    next = zone;
    codeBase = code_here();
    limitAddress = codeBase + CODE_BYTES;

    trampolines.enter = (void (*)(volatile uintptr_t *))trampoline_begin("ceEnterCogCode");
    EMIT(0x48, 0x89, 0xFB);       /* mov %rdi, %rbx */
    EMIT(0x48, 0x83, 0xE4, 0xF0); /* and $-16, %rsp */
    emit_store(RSP, &CStackPointer);
    emit_return_to_smalltalk_stack();
    EMIT(0xC3);

    trampolines.check_for_interrupts = trampoline_begin("ceCheckForInterruptsTrampoline");
    emit_call_on_c_stack(check_for_interrupts);
    EMIT(0xC3);

    /* These two are never reached. */
    trampolines.base_frame_return = trampoline_begin("ceBaseFrameReturnTrampoline");
    EMIT(0x0F, 0x0B);
    method_abort = trampoline_begin("ceMethodAbort0Args");
    EMIT(0x0F, 0x0B);

    align();
    methodZoneBase = mzFreeStart = code_here();
    return trampolines;
}

struct cog_method *method_begin(oop code, bool is_block)
{
    struct cog_method *cog_method = (struct cog_method *)next;
    *cog_method = (struct cog_method){
        .object_header = 0x008000000A000035,
        .flags = TYPE_METHOD | (is_block ? IS_FULL_BLOCK : 0),
        .method_object = code,
        .method_header = slots_of(code)[METHOD_HEADER],
        .selector = slots_of(code)[METHOD_SELECTOR],
    };
#ifdef MEMORY_MAP
    cog_method->block_entry_offset = 1; /* Pharo counts the use of inline caches there */
#endif
    slots_of(code)[METHOD_HEADER] = (oop)cog_method;
    next = cog_method->code;
    EMIT(0x48, 0x31, 0xD2); /* xor %rdx, %rdx */
    emit_call(method_abort);
    return cog_method;
}

void method_end(struct cog_method *cog_method)
{
    if (cog_method->flags >> STACK_CHECK_OFFSET_SHIFT)
        EMIT(0x48, 0x89, 0xEC, 0x5D); /* mov %rbp, %rsp; pop %rbp */
    EMIT(0xC3);
    align();
    cog_method->block_size = code_here() - (uintptr_t)cog_method;
    mzFreeStart = code_here();
}

void emit_frame(struct cog_method *cog_method)
{
    EMIT(0x55, 0x48, 0x89, 0xE5); /* push %rbp; mov %rsp, %rbp */
    EMIT(0x4C, 0x8D, 0x05);       /* lea cog_method(%rip), %r8 */
    emit_relative((uintptr_t)cog_method + (cog_method->flags & IS_FULL_BLOCK ? FRAME_IS_BLOCK : 0));
    EMIT(0x41, 0x50); /* push %r8 */
    emit_constant(nilObj);
    EMIT(0x50, 0x50); /* push %rax twice: no context, and nil as the receiver */
    cog_method->flags |= (code_here() - (uintptr_t)cog_method) << STACK_CHECK_OFFSET_SHIFT;
}

void emit_send(const struct cog_method *callee)
{
    emit_call((uintptr_t)callee->code + ENTRY_OFFSET);
}

void emit_call(uintptr_t target)
{
    EMIT(0xE8);
    emit_relative(target);
}

void emit_jump(uintptr_t target)
{
    EMIT(0xE9);
    emit_relative(target);
}

void emit_busy_loop(uint32_t turns)
{
    EMIT(0xB9); /* mov $turns, %ecx */
    emit_32(turns);
    EMIT(0x0F, 0xAF, 0xC1, 0xFF, 0xC9, 0x75, 0xF9); /* 1: imul %ecx, %eax; dec %ecx; jnz 1b */
}

void emit_primitive(const struct cog_method *cog_method, void (*function)(void))
{
    emit_constant(cog_method->method_object);
    emit_store(RAX, &newMethod);
    emit_constant((uintptr_t)function);
    emit_store(RAX, &primitiveFunctionPointer);
    EMIT(0x58); /* pop %rax */
    emit_store(RAX, &instructionPointer);
    emit_call_on_c_stack(function);
    emit_load(RAX, &instructionPointer);
    EMIT(0x50); /* push %rax */
}
