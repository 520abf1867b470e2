/* Spur objects. The layouts are written out here again, not taken from cog/, so that a mistake there shows. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uintptr_t oop;

enum {
    HEAP_BYTES = 64 * 1024,
    WORD_BYTES = 8,

    CONTEXT_SENDER = 0,
    CONTEXT_PC = 1,
    CONTEXT_METHOD = 3,
    PROCESS_SUSPENDED_CONTEXT = 1,
    METHOD_HEADER = 0,
    METHOD_SELECTOR = 1,
    METHOD_OWNER = 2, /* the class binding, or a block's outer method */
};

static inline oop *slots_of(oop object)
{
    return (oop *)object + 1;
}

static inline oop small_integer(uintptr_t value)
{
    return value << 3 | 1;
}

/* Lays out nil, the kernel classes and the special objects in HEAP_BYTES of zeroed memory. */
void heap_create(void *memory);

oop new_class(const char *name);
oop metaclass_of(oop class);
oop new_method(oop class, const char *selector, unsigned primitive);
oop new_block(oop outer_method);
oop new_context(oop sender, oop code);
oop new_process(const char *name, unsigned priority);

/* Adds an instance, while there is room. */
void leak_instance(oop class);

/* Makes `next` the active Process. `previous`, unless it is 0, becomes runnable, and will go on in `context`. */
void switch_process(oop previous, oop context, oop next);

/* Leaves the Process waiting, or else suspended, in `context`. */
void park(oop process, oop context, bool on_semaphore);

/* Turns the object into a forwarder to another. */
/* Moves it to perm space, if there is one. */
oop make_permanent(oop object);

void forward(oop object, oop to);
