/* What is known of one run of one VM. It holds no pointers, so the engine's loop can hand out copies. */
#pragma once

#include "cog/counters.h"

#include <stdbool.h>
#include <stdint.h>

/* Stands for every user where a uid is expected. */
#define ALL_USERS UINT32_MAX

/* The one rule for who may see a VM or a recording. */
static inline bool viewer_sees(uint32_t viewer, uint32_t owner)
{
    return viewer == 0 || viewer == ALL_USERS || viewer == owner;
}

enum vm_status {
    VM_SAMPLED,     /* Smalltalk, native and kernel frames */
    VM_NATIVE_ONLY, /* no Smalltalk frames; `reason` says why, and the cure */
    VM_UNSUPPORTED, /* not sampled; `reason` says why, and the cure */
};

enum {
    VM_ID_SIZE = 32,
    VM_MAX_ANCESTORS = 32,
};

/* For CPU time, each timer tick counts as one sample, whatever the rate was. */
struct sample_counts {
    uint64_t taken, lost, incomplete, truncated;
};

#define VM_NAME_END " // "

/* All text is clean (util/text.h), and empty where it is unknown. */
struct vm_info {
    char id[VM_ID_SIZE]; /* never all digits, never reused */
    uint32_t pid;        /* in the daemon's pid namespace */
    uint32_t uid;        /* who may see it besides root: 0 unless the process is wholly one user's, and dumpable */
    uint32_t inner_pid;  /* in its own pid namespace, whose inode is `pid_namespace` */
    uint64_t pid_namespace;
    uint32_t ancestors[VM_MAX_ANCESTORS]; /* pids, the parent first, as they were when it was found */
    uint32_t ancestor_count;
    uint32_t vm_ancestor;          /* the nearest of them that was a VM, or 0 */
    uint64_t started_ns, ended_ns; /* steady time; `ended_ns` is 0 while it runs */
    enum vm_status status;
    bool is_stand_in; /* the test program that imitates Cog; `vm_version` says so too */
    char reason[320];
    char user[64];
    char image[512];          /* a guess from the command line until the VM has loaded it */
    char former_images[1024]; /* that guess and its other earlier names, while they fit; each ends in VM_NAME_END */
    char executable[512];
    char command_line[1024];
    char container[80];
    char vm_version[128];
    char vm_family[16], dialect[16]; /* from cog/versions.c and cog/dialects.c */
    char labels[512];                /* ST_SPY_LABELS from the VM's environment: KEY=VALUE,KEY=VALUE */
    struct sample_counts counts;
    struct counter_reading counters; /* the latest */
    uint32_t payer;                  /* the uid whose account it is charged to; history does not keep it */
    bool is_end_unknown;             /* it ended while no daemon watched, so `ended_ns` is when it was last seen */
};

void vm_info_rename_image(struct vm_info *info, const char *path);

const char *vm_status_name(enum vm_status status);
