#include "daemon/discover/vm_handle.h"

#include <stdio.h>

struct vm_handle *vm_handle_new(const char *id, struct task *task, const struct mapping *code)
{
    struct vm_handle *handle = xcalloc(1, sizeof *handle);
    handle->references = 1;
    snprintf(handle->id, sizeof handle->id, "%s", id);
    handle->task = task_hold(task);
    handle->binary = binary_hold(code->binary);
    handle->code_address = code->start;
    handle->cog = (struct cog_vm){&code->binary->vm_facts->build, code->bias, &task->memory};
    return handle;
}

struct vm_handle *vm_handle_hold(struct vm_handle *handle)
{
    handle->references++;
    return handle;
}

void vm_handle_release(struct vm_handle *handle)
{
    if (!handle || atomic_fetch_sub(&handle->references, 1) > 1)
        return;
    task_release(handle->task);
    binary_release(handle->binary);
    free(handle);
}
