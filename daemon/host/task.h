/* A task is one Linux process, held so that a reused pid cannot take its place. Its memory and most of its files in
 * /proc can block for as long as the process likes, so the engine's loop leaves those to jobs (jobs.h). */
#pragma once

#include "cog/memory.h"
#include "daemon/host/proc.h"
#include "daemon/model/vm_info.h"

#include <stdatomic.h>
#include <sys/stat.h>

/* Two numbers that are quick to look up, and of which one changes when a process's user or its dumpability does. */
struct task_stamp {
    uint32_t effective;
    uint32_t tracer; /* the same, but root if the process is not dumpable or has exited */
};

struct task_users {
    struct task_stamp stamp; /* from just before the rest was read */
    uint32_t owner;          /* who may see it besides root: 0 unless it is wholly one user's, and dumpable */
    uint32_t real, effective;
    uint32_t group; /* the real one */
    uint32_t payer; /* who started it, and so is charged for it */
};

struct task {
    struct cog_memory memory; /* first, so that its callback finds the rest */
    atomic_uint references;
    uint32_t pid;
    int pidfd, folder, ns_folder; /* the last two are /proc/PID and /proc/PID/ns, or those of a later thread */
    struct task_users users;      /* as they were when the task was opened */
    int memory_fd;                /* open from task_open_memory() on; it never follows an exec */
};

/* NULL, with errno, if the process is gone or there are no descriptors left. */
struct task *task_open(uint32_t pid);
/* When a process's first thread has ended, /proc shows its memory, files and user only through the others. This turns
 * the task's folders to one of those, also under threads that are using them. Returns 0; -EALREADY if the thread that
 * they show still runs; a shortage (proc.h); or -ESRCH. */
int task_move_to_live_thread(const struct task *task);
int task_open_memory(struct task *task);
struct task *task_hold(struct task *task);
void task_release(struct task *task);

/* Whether the memory that task_open_memory() opened is no longer in use, as after an exec. */
bool task_memory_is_gone(const struct task *task, uint64_t mapped_address);

/* The next five never block. */
bool task_has_stamp(const struct task *task, const struct task_stamp *stamp);
bool task_has_memory(const struct task *task); /* false from when it begins to exit */
bool task_has_exited(const struct task *task);
bool task_was_replaced(const struct task *task); /* its pid now belongs to another process */
int task_visit_threads(const struct task *task, id_visitor *visit, void *context);

void task_read_thread_name(const struct task *task, uint32_t tid, char *name, size_t name_size);
uint64_t task_resident_bytes(const struct task *task);
int task_stat_executable(const struct task *task, struct stat *file);
/* An O_PATH descriptor of the folder that is / to the process, or -1. */
int task_open_root(const struct task *task);
int task_open_user_namespace(const struct task *task);

/* task_users.c. Returns 0, -ESRCH or a shortage (proc.h). */
int task_read_users(const struct task *task, struct task_users *users);
/* It may block. The name is clean text, and the number where the user has none. */
void user_name_of(uint32_t uid, char *name, size_t name_size);

enum {
    TASK_MAX_GROUPS = 1024
};

/* All that file permissions ask of a process. */
struct task_rights {
    uint32_t uid, gid;
    bool reads_any_file; /* by a capability, which counts within its user namespace */
    uint32_t group_count, groups[TASK_MAX_GROUPS];
};

/* task_files.c. The first three fail with a negative errno. */
int task_read_rights(const struct task *task, struct task_rights *rights);
int task_open_other_user_namespace(const struct task *task); /* -EALREADY if it is the daemon's */
/* An O_PATH descriptor of a file that the process has open, and whose path ends so, or did before it was deleted. */
int task_locate_open_file(const struct task *task, const char *ending);
/* As the process would spell them, but with "" for its root. Each is to free(), or NULL. */
char *task_current_folder(const struct task *task);
char *task_executable_path(const struct task *task);

/* task_description.c: fills in what /proc tells. Returns 0; -EAGAIN in the middle of an exec; a shortage; or -ESRCH if
 * the process is gone, or maps a VM without being one that runs. */
int task_describe(const struct task *task, struct vm_info *info);
