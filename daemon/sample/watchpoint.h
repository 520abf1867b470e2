/* A debug register of one thread, which runs a BPF program after each write to one word. Nothing in the thread's memory
 * changes, and it gets no signal. A hit costs it a few microseconds. */
#pragma once

#include "util/log.h"

#include <stdint.h>

/* Whether hardware watchpoints fire on this machine. If not, the error says why. */
bool watchpoints_work(struct error *error);

/* Returns a descriptor to close, or a negative errno. The watchpoint begins switched off. */
int watchpoint_open(uint32_t tid, uint64_t address, int program_fd);

/* Points the watchpoint at `address`, and switches it on. */
void watchpoint_move(int fd, uint64_t address);

/* Switches the watchpoint on, and adds `hits` to the number of hits after which it switches itself off. */
void watchpoint_allow(int fd, uint32_t hits);
