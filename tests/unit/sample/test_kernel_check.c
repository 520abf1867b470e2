#include "daemon/sample/kernel_check.h"
#include "tests/unit/unit.h"
#include "util/memory.h"

TEST(the_real_version_decides_only_where_the_code_does_not)
{
    static const struct {
        const char *release, *version;
        bool is_unsafe;
    } kernels[] = {
        {"5.18.19", "#1 SMP", false},
        {"5.19.0-46-generic", "#47-Ubuntu SMP", true},
        {"6.1.35", "#1 SMP", true},
        {"6.1.36", "#1 SMP", false},
        {"6.2", "#1 SMP", true},
        {"6.3.9-arch1-1", "#1 SMP", true},
        {"6.3.10", "#1 SMP", false},
        {"6.12.0", "#1 SMP", false},
        {"6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)", true},
        {"6.1.0-10-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.38-2 (2023-07-27)", false},
    };
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        if (kernel_is_unsafe(COPY_UNKNOWN, kernels[i].release, kernels[i].version) != kernels[i].is_unsafe)
            fail_msg("%s %s is misjudged", kernels[i].release, kernels[i].version);
        assert_false(kernel_is_unsafe(COPY_IS_FIXED, kernels[i].release, kernels[i].version));
    }
    assert_true(kernel_is_unsafe(COPY_TAKES_LOCK, "5.14.0-284.el9.x86_64", "#1 SMP"));
    assert_true(kernel_is_unsafe(COPY_TAKES_LOCK, "6.1.40", "#1 SMP"));
    assert_false(kernel_is_unsafe(COPY_TAKES_LOCK, "6.4.0", "#1 SMP"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_real_version_decides_only_where_the_code_does_not)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
