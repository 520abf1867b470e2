#include "tests/standin/damage.h"

#include <string.h>
#include <sys/mman.h>

#include "tests/standin/globals.h"

static uint64_t random_word(void)
{
    static uint64_t state = 1;
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return state;
}

/* Noise alone would fail a walker's first check, so most of these look like something. */
static uintptr_t plausible_word(uintptr_t heap, uintptr_t heap_end, const struct program *program)
{
    uint64_t noise = random_word();
    switch (random_word() % 6) {
    case 0:
        return small_integer(noise % 40000);
    case 1:
        return program->older_page->base_fp + 1;
    case 2:
        return program->first_context;
    case 3:
        return heap + noise % (heap_end - heap) / WORD_BYTES * WORD_BYTES;
    case 4:
        return ((const uintptr_t *)heap)[noise % (heap_end - heap) / WORD_BYTES];
    default:
        return noise;
    }
}

/* Every chain that a walker follows leads back to itself: senders, stack pages, outer methods and forwarders. */
static void make_cycles(const struct program *program)
{
    slots_of(program->first_context)[CONTEXT_SENDER] = program->first_context;
    *(oop *)program->helper.page->base_address = program->helper.context;
    slots_of(program->block)[METHOD_OWNER] = program->block;
    forward(program->selector, program->selector);
}

static void scramble_heap(const struct program *program)
{
    uintptr_t end = endOfMemory - totalFreeOldSpace;
    for (int i = 0; i < 2; i++) {
        uintptr_t *word = (uintptr_t *)heapBase + random_word() % (end - heapBase) / WORD_BYTES;
        *word = plausible_word(heapBase, end, program);
    }
}

/* One global at a time, so that a walk gets as far as using it. */
static void scramble_globals(const struct program *program)
{
#define ADDRESS_OF(name) &name,
    static volatile uintptr_t *const globals[] = {OTHER_GLOBALS(ADDRESS_OF)};
    static volatile uintptr_t *victim;
    static uintptr_t original;
    if (victim)
        *victim = original;
    victim = globals[random_word() % (sizeof globals / sizeof globals[0])];
    original = *victim;
    *victim = plausible_word(heapBase, endOfMemory - totalFreeOldSpace, program);
}

static void unmap_heap(const struct program *program __attribute__((unused)))
{
    static bool done;
    done = done || munmap((void *)heapBase, HEAP_BYTES) == 0;
}

/* As a VM that is in one long full collection. */
static void claim_collection(const struct program *program __attribute__((unused)))
{
    gcMode = 1;
}

damage_function *damage_by_name(const char *name)
{
    static const struct {
        const char *name;
        damage_function *function;
    } kinds[] = {
        {"cyclic", make_cycles},  {"random", scramble_heap},        {"random-globals", scramble_globals},
        {"unmapped", unmap_heap}, {"collecting", claim_collection},
    };
    for (size_t i = 0; i < sizeof kinds / sizeof kinds[0]; i++) {
        if (strcmp(kinds[i].name, name) == 0)
            return kinds[i].function;
    }
    return NULL;
}
