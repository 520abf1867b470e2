/* A debug register of one thread, which runs a BPF program after each write to one word. Nothing in the thread's memory
 * changes, and it gets no signal. A hit costs it a few microseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether this machine has them. */
bool watchpoints_work(void);

/* Returns a descriptor to close, or a negative errno. It begins switched off. */
int watchpoint_open(uint32_t tid, uint64_t address, int program_fd);

/* Switches it on. */
void watchpoint_move(int fd, uint64_t address);

/* Switches it on, until it has had so many more hits than were allowed before. */
void watchpoint_allow(int fd, uint32_t hits);
