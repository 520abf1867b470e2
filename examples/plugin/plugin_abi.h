/* As much of the interface between an OpenSmalltalk VM and its plugins as this example uses. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define PLUGIN_EXPORT __attribute__((visibility("default")))

enum {
    PROXY_MAJOR_VERSION = 1,
};

/* The VM's table of functions. It only ever grows at its end, so a plugin may skip the entries that it never calls. */
struct interpreter_proxy {
    void *entry_0;
    intptr_t (*major_version)(void);
    intptr_t (*pop)(intptr_t count);
    void *entries_3_to_6[4];
    intptr_t (*push_integer)(intptr_t value);
    void *entry_8;
    intptr_t (*stack_integer_value)(intptr_t offset); /* fails the primitive unless it finds a SmallInteger */
    void *entries_10_to_79[70];
    intptr_t (*primitive_fail)(void);
};

_Static_assert(offsetof(struct interpreter_proxy, primitive_fail) == 80 * sizeof(void *), "entries are miscounted");

/* The VM looks these up by name. */
PLUGIN_EXPORT const char *getModuleName(void);
PLUGIN_EXPORT intptr_t setInterpreter(const struct interpreter_proxy *proxy);
