/* Programs that the daemon runs itself, to look at the kernel's code. They need no access to /proc/kallsyms, which
 * the unit and kernel.kptr_restrict both deny. */
#pragma once

#include "bpf/maps.h"

char kernel_name[KERNEL_NAME_SIZE];
u8 kernel_bytes[64];
u64 own_address;

/* The kernel's own answer is right for modules loaded a moment ago, and spares the daemon a copy of the symbol table.
 */
SEC("raw_tp")
int name_kernel_address(struct bpf_raw_tracepoint_args *call)
{
    static const char format[] = "%ps";
    u64 address = call->args[0];
    bpf_snprintf(kernel_name, sizeof kernel_name, format, &address, sizeof address);
    return 0;
}

SEC("?raw_tp")
int read_kernel_code(struct bpf_raw_tracepoint_args *call)
{
    return bpf_probe_read_kernel(kernel_bytes, sizeof kernel_bytes, (const void *)call->args[0]) == 0;
}

/* Gives an address in its own machine code, just before a call of the helper that reads user memory. The daemon
 * passes 0, so the call is only looked at. */
SEC("?raw_tp")
int show_user_read(struct bpf_raw_tracepoint_args *call)
{
    bpf_get_stack(call, &own_address, sizeof own_address, 0);
    if (call->args[0])
        bpf_probe_read_user(kernel_bytes, 0, NULL);
    return 0;
}
