/* A handle to one VM: what any thread needs to read its memory. It is reference-counted and never changes. It stays
 * valid after the VM has ended, but reads then fail. */
#pragma once

#include "cog/objects.h"
#include "daemon/host/task.h"
#include "daemon/symbolize/address_space.h"

struct vm_handle {
    atomic_uint references;
    char id[VM_ID_SIZE];
    struct task *task;
    struct binary *binary;
    uint64_t code_address;
    struct cog_vm cog;
};

/* `code` is a mapping of the VM's own code, and the process's memory must be open. */
struct vm_handle *vm_handle_new(const char *id, struct task *task, const struct mapping *code);
struct vm_handle *vm_handle_hold(struct vm_handle *handle);
void vm_handle_release(struct vm_handle *handle);
