/* Finds the function at an address without ever waiting: what is not cached is asked of a parser, and the caller comes
 * back when there is an answer. Use it on the engine's loop. */
#pragma once

#include "daemon/symbolize/binary.h"

struct function_finder;

struct function_finder *function_finder_new(void);
void function_finder_free(struct function_finder *finder);

/* Readable when a parser has answered. */
int function_finder_fd(const struct function_finder *finder);

/* Takes in the answers, and ends parsers that are idle or late. */
void function_finder_poll(struct function_finder *finder);

/* Has idle parsers end soon. Call it when a VM has ended, since their files may keep its mounts busy. */
void function_finder_let_go(struct function_finder *finder);

/* Returns 0, -EAGAIN if the answer is still to come, or -ENOENT if the file cannot be read now. */
int function_finder_find(struct function_finder *finder, struct binary *binary, u64 address,
                         const struct native_function **function);

const struct unwind_rule *native_function_rule(const struct native_function *function, u64 address);
