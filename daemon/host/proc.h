/* What /proc tells of the host, of the daemon, and of processes that are not held (task.h). No other folder reads
 * /proc. A number is 0 where it cannot be told. */
#pragma once

#include "util/buffer.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#define PROC_SELF 0 /* in the place of a pid */
#define PROC_OWN_PROGRAM "/proc/self/exe"

typedef void id_visitor(void *context, uint32_t id);

int proc_visit_pids(id_visitor *visit, void *context);
bool proc_read_effective_uid(uint32_t pid, uint32_t *uid); /* it never blocks; false if the process is gone */
uint64_t proc_start_ticks(uint32_t pid);                   /* since boot */
uint64_t proc_cpu_ns(uint32_t pid);                        /* of all its threads; it never blocks */
uint32_t proc_parent(uint32_t pid);
uint32_t proc_inner_pid(uint32_t pid); /* in its own pid namespace */
/* The same id unless it is a later thread's. It takes no descriptor for a process's own id. */
uint32_t proc_process_of_thread(uint32_t tid);
uint64_t proc_pid_namespace(uint32_t pid);
/* The daemon's id for a process or thread that has `inner_pid` in that namespace. */
uint32_t proc_find_in_namespace(uint64_t pid_namespace, uint32_t inner_pid);

/* Whether /proc is that of the daemon's pid namespace. */
bool proc_is_ours(void);
uint64_t proc_own_resident_bytes(void);
uint64_t proc_max_sample_rate(void);
int proc_perf_event_paranoid(void);

/* A path that leads to an open file, for calls that take no descriptor. */
struct fd_path {
    char text[32];
};
struct fd_path proc_path_of_fd(int fd);

/* Opens an O_PATH descriptor for reading if it is a regular file, and else fails with -EINVAL: opening a device or a
 * FIFO can have effects, or block. */
int proc_reopen_if_regular(int handle, struct stat *file);

/* Whether a negative errno means that the daemon or the host lacks descriptors or memory, which says nothing of the
 * process or file that was asked about. */
bool is_shortage(int status);

/* The rest is for the files of this folder. */

/* Appends the file, or about as much as `limit` allows. `text` is a string also after a failure. */
int proc_read_at(int folder, const char *path, struct buffer *text, size_t limit);
int proc_read(uint32_t pid, const char *name, struct buffer *text);
int proc_visit_numbers(int folder, const char *path, id_visitor *visit, void *context);

/* Numbered as in proc(5). */
enum stat_field {
    STAT_PARENT = 4,
    STAT_START_TIME = 22,
    STAT_START_OF_CODE = 26,
    STAT_START_OF_STACK = 28,
};
uint64_t proc_stat_field(const char *stat, enum stat_field number);
/* The last number in a line of a `status` file, such as "\nNSpid:". */
uint32_t proc_last_number(const char *status, const char *key);
uint64_t proc_resident_bytes_at(int folder, const char *statm_path);
bool proc_has_memory_at(int folder);
