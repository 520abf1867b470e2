/* Turns a fuzzer's input into damage to the made heap. It falls on the words that are not 0, or on the
 * counts of collections and switches. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Call it once the heap is made. Each damage happens just before the read that it names. Returns their number. */
size_t heap_damage_plan(const uint8_t *bytes, size_t size);
