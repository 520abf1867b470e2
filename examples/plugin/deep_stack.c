/* A VM plugin whose one primitive works at the end of a long chain of native calls:
 *
 *     primitiveSortAtDepth, descend (many times), reach_bottom (inlined), median_of_numbers,
 *     example::Sorter::median (C++), qsort (libc), compare_scrambled, scramble (inlined)
 */
#include "examples/plugin/plugin_abi.h"
#include "examples/plugin/sorter.h"

enum {
    MAX_DEPTH = 10000,
};

PLUGIN_EXPORT intptr_t primitiveSortAtDepth(void);

static const struct interpreter_proxy *vm;

const char *getModuleName(void)
{
    return "DeepStackPlugin";
}

intptr_t setInterpreter(const struct interpreter_proxy *proxy)
{
    vm = proxy;
    return vm->major_version() == PROXY_MAJOR_VERSION;
}

static inline __attribute__((always_inline)) unsigned reach_bottom(unsigned seed)
{
    return median_of_numbers(seed);
}

static __attribute__((noinline)) unsigned descend(intptr_t depth, unsigned seed)
{
    if (depth == 1)
        return reach_bottom(seed);
    return descend(depth - 1, seed + 1);
}

/* receiver sortAtDepth: depth */
intptr_t primitiveSortAtDepth(void)
{
    intptr_t depth = vm->stack_integer_value(0);
    if (depth < 1 || depth > MAX_DEPTH)
        return vm->primitive_fail();
    unsigned median = descend(depth, 0);
    vm->pop(2);
    return vm->push_integer(median);
}
