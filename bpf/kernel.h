/* The few kernel structures that the programs read. libbpf finds their real layout in the running kernel's BTF. */
#pragma once

#include "cog/types.h"

#include <asm/ptrace.h>
#include <linux/bpf.h>
#include <linux/bpf_perf_event.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct inode {
    unsigned long i_ino;
    long long i_size;
};

struct file {
    struct inode *f_inode;
};

struct mm_struct {
    struct file *exe_file;
};

struct task_struct {
    int pid, tgid;
    struct mm_struct *mm;
    struct task_struct *group_leader;
    struct pid *thread_pid;
};

struct sched_info {
    unsigned long long run_delay;
};

struct task_struct___scheduling {
    unsigned int __state; /* NOLINT(*-reserved-identifier,cert-dcl*): the kernel's name */
    int on_cpu;
    unsigned long nvcsw, nivcsw;
    struct sched_info sched_info;
};

#pragma clang attribute pop
