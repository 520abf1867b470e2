#include "examples/plugin/sorter.h"

#include <cstdlib>

#define INLINED inline __attribute__((always_inline))

static const unsigned COUNT = 4096;
static unsigned numbers[COUNT];

/* Slow on purpose: most samples fall here, in an inlined call at the far end of the chain. */
static INLINED unsigned scramble(unsigned value)
{
    for (int round = 0; round < 16; round++)
        value = (value ^ value >> 15) * 2654435761U;
    return value;
}

extern "C" int compare_scrambled(const void *left, const void *right)
{
    unsigned a = scramble(*static_cast<const unsigned *>(left));
    unsigned b = scramble(*static_cast<const unsigned *>(right));
    return (a > b) - (a < b);
}

namespace example
{

struct Sorter {
    static unsigned median(unsigned seed);
};

__attribute__((noinline)) unsigned Sorter::median(unsigned seed)
{
    for (unsigned i = 0; i < COUNT; i++)
        numbers[i] = seed + i;
    qsort(numbers, COUNT, sizeof(numbers[0]), compare_scrambled);
    return numbers[COUNT / 2];
}

} // namespace example

unsigned median_of_numbers(unsigned seed)
{
    return example::Sorter::median(seed);
}
