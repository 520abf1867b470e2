#include "daemon/symbolize/parser/flow.h"
#include "daemon/symbolize/parser/instruction.h"
#include "tests/unit/unit.h"
#include "util/memory.h"

#include <string.h>

/* An interpreter that is never run. Its pointer's home is %rsi. */
__asm__(".pushsection .rodata\n"
        ".macro dispatch\n"
        "    movzbl 1(%rsi), %eax; add $1, %rsi; jmp *(%r15,%rax,8)\n"
        ".endm\n"
        "toy:\n"
        "    push %rbp; mov %rsp, %rbp; push %rbx; sub $0x28, %rsp\n"
        "toy_entry:\n"
        "    mov toy_global(%rip), %rsi; dispatch\n"
        "toy_push:\n"
        "    movzbl 1(%rsi), %eax; inc %rsi\n"
        "toy_prefetched:\n"
        "    mov %rcx, (%r14); jmp *(%r15,%rax,8)\n"
        "toy_jump:\n"
        "    movsbq 1(%rsi), %rax; mov %rsi, %rbx; lea 1(%rsi,%rax), %rsi\n"
        "toy_jumped:\n"
        "    test %rax, %rax; dispatch\n"
        "toy_add:\n"
        "    mov %rsi, -0x20(%rbp); xor %esi, %esi\n"
        "toy_helper_call:\n"
        "    call toy_end; mov -0x20(%rbp), %rsi; dispatch\n"
        "toy_long_send:\n"
        "    add $2, %rsi\n"
        "toy_common_send:\n"
        "    mov %rsi, toy_global(%rip)\n"
        "toy_primitive_call:\n"
        "    call *%rcx\n"
        "toy_after_primitive:\n"
        "    mov toy_global(%rip), %rsi; dispatch\n"
        "toy_send:\n"
        "    jmp toy_common_send\n"
        "toy_return:\n"
        "    mov 8(%r12), %rsi\n"
        "toy_returned:\n"
        "    mov (%r12), %r12; dispatch\n"
        "toy_end:\n"
        "toy_global: .quad 0\n"
        ".popsection\n");

extern const u8 toy[], toy_entry[], toy_push[], toy_prefetched[], toy_jump[], toy_jumped[], toy_add[],
    toy_helper_call[], toy_long_send[], toy_common_send[], toy_primitive_call[], toy_after_primitive[], toy_send[],
    toy_return[], toy_returned[], toy_end[], toy_global[];

static struct cog_build build;

static void follow(const u8 *end, const u8 *first_handler)
{
    const u64 handlers[] = {(u64)first_handler, (u64)toy_jump, (u64)toy_add,
                            (u64)toy_long_send, (u64)toy_send, (u64)toy_return};
    build.fp_range_count = 0;
    flow_add_ip_ranges(
        &(struct interpreter_code){toy, (u64)end - (u64)toy, (u64)toy, (u64)toy_global, handlers, COUNT_OF(handlers)},
        &build);
}

static void expect(enum cog_local local, const u8 *label, struct cog_place place, int excess)
{
    struct cog_fp_range found = {0};
    for (u32 i = 0; i < build.fp_range_count; i++) {
        if (build.fp_ranges[i].local == local && build.fp_ranges[i].start <= (u64)label - (u64)toy)
            found = build.fp_ranges[i];
    }
    assert_memory_equal(&found.place, &place, sizeof place);
    assert_int_equal(found.excess, excess);
}

static const struct cog_place nowhere, home = {COG_PLACE_REGISTER, REG_SI, 0}, global = {COG_PLACE_WRITTEN_OUT, 0, 0};

TEST(a_prefetch_does_not_change_the_running_instruction)
{
    follow(toy_end, toy_push);
    expect(COG_RUNNING_IP, toy_push, home, 0);
    expect(COG_RUNNING_IP, toy_prefetched, home, 1);
    expect(COG_NEXT_IP, toy_prefetched, nowhere, 0);
}

TEST(a_jump_a_return_and_the_entry_point_to_one_byte_before_the_next_instruction)
{
    follow(toy_end, toy_push);
    expect(COG_NEXT_IP, toy_jumped, home, -1);
    expect(COG_RUNNING_IP, toy_jumped, (struct cog_place){COG_PLACE_REGISTER, REG_BX, 0}, 0);
    expect(COG_NEXT_IP, toy_returned, home, -1);
    expect(COG_RUNNING_IP, toy_returned, nowhere, 0);
    expect(COG_RUNNING_IP, toy_entry, global, -1);
}

TEST(a_copy_that_an_earlier_bytecode_left_is_not_used)
{
    follow(toy_end, toy_push);
    /* %rbx and the global hold old pointers here. */
    expect(COG_RUNNING_IP, toy_helper_call, (struct cog_place){COG_PLACE_BESIDE_REGISTER, REG_SP, 0x10}, 0);
    expect(COG_NEXT_IP, toy_helper_call, nowhere, 0);
}

TEST(sends_share_their_code_and_a_primitive_may_move_the_pointer)
{
    follow(toy_end, toy_push);
    expect(COG_RUNNING_IP, toy_common_send, home, 0);
    expect(COG_RUNNING_IP, toy_primitive_call, global, 0);
    expect(COG_RUNNING_IP, toy_after_primitive, nowhere, 0);
    expect(COG_NEXT_IP, toy_after_primitive, global, -1);
}

TEST(code_that_is_not_understood_gets_no_ranges)
{
    follow(toy_returned + 1, toy_push);
    assert_int_equal(build.fp_range_count, 0);
    follow(toy_end, toy_push + 1);
    assert_int_equal(build.fp_range_count, 0);
}

#define CASE(bytes, writes)                                                                                            \
    {                                                                                                                  \
        bytes, sizeof(bytes) - 1, writes                                                                               \
    }

TEST(an_instruction_has_its_size_and_the_registers_that_it_writes)
{
    const struct {
        const char *bytes;
        size_t size;
        u32 writes;
    } cases[] = {
        CASE("\x48\xb9\1\2\3\4\5\6\7\x08", 1 << REG_CX),               /* movabs $..., %rcx */
        CASE("\x66\x2e\x0f\x1f\x84\0\0\0\0\0", 0),                     /* nopw */
        CASE("\x66\x81\xfe\1\2", 0),                                   /* cmp $..., %si */
        CASE("\xf7\xc6\1\2\3\4", 0),                                   /* test $..., %esi */
        CASE("\x48\xf7\xde", 1 << REG_SI),                             /* neg %rsi */
        CASE("\x48\xf7\xf9", 1 << REG_AX | 1 << REG_DX),               /* idiv %rcx */
        CASE("\x88\xc7", 1 << REG_BX),                                 /* mov %al, %bh */
        CASE("\x40\x88\xc7", 1 << REG_DI),                             /* mov %al, %dil */
        CASE("\x49\x87\xf5", 1 << REG_SI | 1 << REG_13 | 1 << REG_AX), /* xchg %rsi, %r13; and %rax, as for cmpxchg */
        CASE("\x4c\x0f\x44\xe9", 1 << REG_13),                         /* cmove %rcx, %r13 */
        CASE("\x66\x48\x0f\x7e\xc6", 1 << REG_SI),                     /* movq %xmm0, %rsi */
        CASE("\x0f\x28\xf0", 0),                                       /* movaps %xmm0, %xmm6 */
        CASE("\xc5\xfa\x7f\x04\x25\1\2\3\4", 0),                       /* vmovdqu %xmm0, ... */
        CASE("\xc4\xe2\xf8\xf3\xce", 1 << REG_SI | 1 << REG_CX | 1 << REG_AX), /* blsr %rsi, %rax: all that it names */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct instruction instruction;
        assert_false(instruction_decode((const u8 *)cases[i].bytes, cases[i].size - 1, &instruction));
        assert_true(instruction_decode((const u8 *)cases[i].bytes, cases[i].size, &instruction));
        assert_int_equal(instruction.size, cases[i].size);
        u32 written = instruction.to.kind == OPERAND_REGISTER ? 1U << instruction.to.reg : 0;
        assert_int_equal(instruction.clobbers | written, cases[i].writes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prefetch_does_not_change_the_running_instruction),
        cmocka_unit_test(a_jump_a_return_and_the_entry_point_to_one_byte_before_the_next_instruction),
        cmocka_unit_test(a_copy_that_an_earlier_bytecode_left_is_not_used),
        cmocka_unit_test(sends_share_their_code_and_a_primitive_may_move_the_pointer),
        cmocka_unit_test(code_that_is_not_understood_gets_no_ranges),
        cmocka_unit_test(an_instruction_has_its_size_and_the_registers_that_it_writes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
