/* A task iterator that gives the state of one thread. A thread that is off the CPU gets no timer sample. */
#pragma once

#include "bpf/maps.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

/* The daemon sets the first two, and runs one iteration at a time. */
u32 wanted_pid, wanted_tid;
struct thread_state found_thread;

/* The verifier lets a routine take a number, but not a task. */
static __always_inline u64 address_of(const struct task_struct *task)
{
    u64 address = 0;
    bpf_probe_read_kernel(&address, sizeof address, (const void *)&task);
    return address;
}

static __always_inline u32 id_of(const struct task_struct *task)
{
    return daemon_pid_namespace ? visible_id(address_of(task)) : (u32)task->pid;
}

SEC("iter/task")
int read_thread_state(struct bpf_iter__task *step)
{
    struct task_struct *task = step->task;
    if (!task || id_of(task) != wanted_tid || id_of(task->group_leader) != wanted_pid || !task->mm)
        return 0;
    /* The count comes first, so that a run which spoils the rest shows in the next count. */
    const struct task_struct___scheduling *scheduling = (const void *)task;
    found_thread.switches = BPF_CORE_READ(scheduling, nvcsw) + BPF_CORE_READ(scheduling, nivcsw);
    found_thread.is_on_cpu =
        bpf_core_field_exists(scheduling->on_cpu) && BPF_CORE_READ_BITFIELD_PROBED(scheduling, on_cpu);
    found_thread.kernel_state = BPF_CORE_READ(scheduling, __state);
    COPY_REGISTERS(&found_thread.registers, (struct pt_regs *)bpf_task_pt_regs(task));
    long size = bpf_get_task_stack(task, found_thread.kernel_frames, sizeof found_thread.kernel_frames, 0);
    found_thread.kernel_frame_count = size > 0 ? (u64)size / WORD : 0;
    bpf_seq_write(step->meta->seq, &found_thread, sizeof found_thread);
    return 0;
}
