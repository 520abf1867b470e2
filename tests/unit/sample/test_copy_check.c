#include "daemon/sample/copy_check.h"
#include "tests/unit/unit.h"
#include "util/memory.h"

#include <stdio.h>
#include <string.h>

#define TEXT_START 0xffffffff81000000ULL

enum {
    FUNCTION_BYTES = 128,
    CALL = 0xe8,
    JUMP = 0xe9,
};

/* Each function of a made-up kernel has the same size. The first is the BPF program. */
static const char *const names[] = {
    "",
    "find_vmap_area",
    "__pfx_nmi_uaccess_okay",
    "nmi_uaccess_okay",
    "__check_object_size.part.0",
    "__check_object_size",
    "copy_from_user_nofault",
    "copy_to_user_nofault",
    "bpf_probe_read_user",
    "bpf_probe_read_user_str",
    "check_heap_object",
};

struct kernel {
    u8 text[COUNT_OF(names) * FUNCTION_BYTES];
    size_t used[COUNT_OF(names)], reads;
};

static size_t read_text(void *context, u64 address, u8 *bytes, size_t size)
{
    struct kernel *kernel = context;
    kernel->reads++;
    u64 offset = address - TEXT_START;
    if (offset >= sizeof kernel->text)
        return 0;
    size = size < sizeof kernel->text - offset ? size : sizeof kernel->text - offset;
    memcpy(bytes, kernel->text + offset, size);
    return size;
}

static void name_text(void *context __attribute__((unused)), u64 address, char *name)
{
    u64 index = (address - TEXT_START) / FUNCTION_BYTES;
    if (index < COUNT_OF(names))
        snprintf(name, KERNEL_NAME_SIZE, "%s", names[index]);
}

static size_t index_of(const char *name)
{
    size_t index = 0;
    while (index < COUNT_OF(names) - 1 && strcmp(names[index], name) != 0)
        index++;
    assert_string_equal(names[index], name);
    return index;
}

/* Before each branch comes `mov %rbp, %rax`, whose last byte is that of a call. */
static void branch(struct kernel *kernel, const char *from, u8 opcode, const char *to)
{
    u8 code[] = {0x48, 0x89, 0xe8, opcode, 0, 0, 0, 0};
    size_t caller = index_of(from), at = caller * FUNCTION_BYTES + kernel->used[caller];
    s32 distance = (s32)(index_of(to) * FUNCTION_BYTES - (at + sizeof code));
    memcpy(code + 4, &distance, sizeof distance);
    memcpy(kernel->text + at, code, sizeof code);
    kernel->used[caller] += sizeof code;
}

/* All but the copy itself. Its neighbour's calls must not count. */
static struct kernel hardened_kernel(void)
{
    struct kernel kernel = {0};
    branch(&kernel, "", CALL, "bpf_probe_read_user");
    branch(&kernel, "bpf_probe_read_user", CALL, "copy_from_user_nofault");
    branch(&kernel, "copy_to_user_nofault", CALL, "__check_object_size");
    branch(&kernel, "__check_object_size", JUMP, "__check_object_size.part.0");
    branch(&kernel, "__check_object_size.part.0", CALL, "check_heap_object");
    branch(&kernel, "check_heap_object", CALL, "find_vmap_area");
    return kernel;
}

static enum copy_verdict judge(struct kernel *kernel)
{
    return copy_check(&(struct kernel_code){read_text, name_text, kernel}, TEXT_START);
}

TEST(the_copys_own_calls_decide)
{
    static const struct {
        const char *callee;
        enum copy_verdict verdict;
    } copies[] = {
        {"nmi_uaccess_okay", COPY_IS_FIXED},      {"__pfx_nmi_uaccess_okay", COPY_IS_FIXED},
        {"__check_object_size", COPY_TAKES_LOCK}, {"__check_object_size.part.0", COPY_TAKES_LOCK},
        {"copy_from_user_nofault", COPY_UNKNOWN}, {"bpf_probe_read_user_str", COPY_UNKNOWN},
    };
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        struct kernel kernel = hardened_kernel();
        branch(&kernel, "copy_from_user_nofault", CALL, copies[i].callee);
        if (judge(&kernel) != copies[i].verdict)
            fail_msg("a copy that calls %s is misjudged", copies[i].callee);
    }
}

TEST(the_fix_leaves_the_call_of_the_hardened_check)
{
    struct kernel kernel = hardened_kernel();
    branch(&kernel, "copy_from_user_nofault", CALL, "nmi_uaccess_okay");
    branch(&kernel, "copy_from_user_nofault", CALL, "__check_object_size");
    assert_int_equal(judge(&kernel), COPY_IS_FIXED);
}

TEST(a_hardened_check_from_before_the_lock_is_not_condemned)
{
    struct kernel kernel = hardened_kernel();
    memset(kernel.text + index_of("check_heap_object") * FUNCTION_BYTES, 0, FUNCTION_BYTES);
    branch(&kernel, "copy_from_user_nofault", CALL, "__check_object_size");
    assert_int_equal(judge(&kernel), COPY_UNKNOWN);
}

TEST(code_that_cannot_be_read_gives_no_verdict)
{
    struct kernel kernel = hardened_kernel();
    assert_int_equal(copy_check(&(struct kernel_code){read_text, name_text, &kernel}, 0), COPY_UNKNOWN);
}

TEST(random_code_is_read_no_more_than_once_a_function)
{
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        struct kernel kernel = {0};
        for (size_t i = 0; i < sizeof kernel.text; i++)
            kernel.text[i] = next_random(&seed) % 8 ? next_random(&seed) : CALL;
        for (size_t i = 0; i < 3 * COUNT_OF(names); i++)
            branch(&kernel, names[i % COUNT_OF(names)], JUMP, names[next_random(&seed) % COUNT_OF(names)]);
        judge(&kernel);
        assert_in_range(kernel.reads, 1, COUNT_OF(names));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_copys_own_calls_decide),
        cmocka_unit_test(the_fix_leaves_the_call_of_the_hardened_check),
        cmocka_unit_test(a_hardened_check_from_before_the_lock_is_not_condemned),
        cmocka_unit_test(code_that_cannot_be_read_gives_no_verdict),
        cmocka_unit_test(random_code_is_read_no_more_than_once_a_function),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
