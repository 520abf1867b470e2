/* The "Smalltalk" that the stand-in runs: two Processes that take turns. These are all of its stacks.
 *
 *     StandIn class>>start            a context in the heap        StandInHelper>>help     a base frame
 *       StandIn>>run                  a context in the heap          StandIn>>spin
 *         StandIn>>crossPage          on an older stack page
 *           StandIn>>work             a base frame
 *             StandIn>>evaluate
 *               [] in StandIn>>work   a full block
 *                 StandIn>>spin
 *             StandIn class>>count    has no frame
 *             StandIn>>checksum       a primitive: primitiveStandInChecksum, which calls stir
 *
 * Three more never run. Below StandInSleeper>>live, one waits in >>await and one is suspended in >>rest. The third has
 * terminated.
 */
#pragma once

#include "tests/standin/code.h"

enum {
    STACK_PAGE_BYTES = 8192,
    STACK_PAGE_COUNT = 4,
};

struct stack_page {
    uintptr_t stack_limit, head_sp, head_fp, base_fp, base_address, real_stack_limit, last_address, trace, next,
        previous;
};

struct stack_zone {
    uint8_t memory[STACK_PAGE_COUNT][STACK_PAGE_BYTES];
    uintptr_t last_base; /* a page's first word is the one past its bytes */
    struct stack_page pages[STACK_PAGE_COUNT];
};

/* Each Process stops only in the base frame of its page, which is married to `context`. */
struct process {
    oop object, context;
    struct stack_page *page;
};

struct program {
    struct process worker, helper;
    struct stack_page *older_page;
    oop first_context, block, selector;
};

struct program program_create(struct stack_zone *zone, const struct trampolines *trampolines, const char *class_name);
