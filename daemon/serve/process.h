/* Processes of the host, read from /proc and held in a way that a reused pid cannot fool. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct process {
    int pidfd; /* -1 if none is held */
    uint32_t pid;
    uint32_t uid;         /* 0 unless it is dumpable */
    uint64_t start_ticks; /* since boot */
    char name[64];
};

#define NO_PROCESS ((struct process){.pidfd = -1})

/* Returns -ESRCH if there is none, or if it has exited. */
int process_open(struct process *process, uint32_t pid);
void process_close(struct process *process);

/* These two never block. */
bool process_has_exited(const struct process *process);
/* Whether its pid now belongs to another process. */
bool process_was_replaced(const struct process *process);

uint64_t process_age_ns(const struct process *process);

/* These give 0 where it cannot be told. */
uint64_t process_start_ticks(uint32_t pid);
uint64_t process_pid_namespace(uint32_t pid);
uint32_t process_find_in_namespace(uint64_t pid_namespace, uint32_t inner_pid);
