#include "daemon/inspect/vm_thread.h"

enum {
    MAX_THREADS = 8,      /* Smalltalk's is among the first that a VM starts */
    NEAR_BYTES = 1 << 20, /* a thread's stack is larger, so no other thread's sp is this near `c_stack` */
};

struct search {
    struct sampler *sampler;
    uint32_t pid, tried, found;
    u64 c_stack, zone_start, zone_end;
};

/* For a thread that is on a CPU, the registers are those of its last entry into the kernel. They are stale, but still
 * tell which stack it uses. */
static void try_thread(void *context, uint32_t tid)
{
    struct search *search = context;
    struct thread_state state;
    if (search->found || search->tried++ >= MAX_THREADS ||
        sampler_read_thread(search->sampler, search->pid, tid, &state) < 0)
        return;
    u64 sp = state.registers.value[REG_SP];
    if (search->c_stack - sp < NEAR_BYTES || (sp > search->zone_start && sp < search->zone_end))
        search->found = tid;
}

uint32_t vm_thread_find(struct sampler *sampler, const struct task *task, const struct cog_vm *vm)
{
    struct search search = {
        .sampler = sampler,
        .pid = task->pid,
        .c_stack = cog_vm_global(vm, COG_C_STACK_POINTER),
        .zone_start = cog_vm_global(vm, COG_STACK_ZONE_START),
        .zone_end = cog_vm_global(vm, COG_PAGES),
    };
    if (search.c_stack)
        task_visit_threads(task, try_thread, &search);
    return search.found;
}
