#include "daemon/discover/examine.h"

#include "util/clock.h"

#include <errno.h>

static struct mapping resolve(struct catalog *catalog, const struct task *task, const struct mapped_file *file,
                              struct binary *known_vm, bool is_vm_file)
{
    struct mapping mapping = {.start = file->start, .end = file->end};
    if (known_vm && mapped_file_is(task, file, known_vm))
        mapping.binary = binary_hold(known_vm);
    else if (known_vm || is_vm_file)
        mapping.binary = catalog_binary(catalog, task, file);
    else
        mapping.binary = catalog_known_binary(catalog, task, file);
    if (mapping.binary && !binary_bias(mapping.binary, file->start, file->end, file->offset, &mapping.bias)) {
        binary_release(mapping.binary);
        mapping.binary = NULL;
    }
    return mapping;
}

/* Sets `*vm_file` to the first mapping of a VM, if there is one. */
static int find_vm_file(struct catalog *catalog, const struct task *task, const struct mapped_code *code,
                        struct task_findings *findings, const struct mapped_file **vm_file)
{
    int failure = 0;
    ARRAY_FOREACH (file, &code->files) {
        int verdict = catalog_is_vm(catalog, task, file);
        if (verdict > 0) {
            *vm_file = file;
            return 0;
        }
        if (verdict == 0)
            ARRAY_PUSH(&findings->plain_files, (struct plain_file){file->start, file->device, file->inode});
        else if (verdict != -ENOEXEC)
            failure = verdict;
    }
    return failure;
}

int examine_task(struct catalog *catalog, const struct task *task, struct task_findings *findings)
{
    u64 taken_ns = monotonic_ns();
    __attribute__((cleanup(mapped_code_free))) struct mapped_code code = {0};
    const struct mapped_file *vm_file = NULL;
    int status = mapped_code_read(&code, task);
    if (status < 0 || (status = find_vm_file(catalog, task, &code, findings, &vm_file)) < 0 || !vm_file)
        return status;

    struct address_space *space = xmemdup(&(struct address_space){.taken_ns = taken_ns}, sizeof *space);
    ARRAY_FOREACH (file, &code.files) {
        struct mapping resolved = resolve(catalog, task, file, findings->known_vm, file == vm_file);
        /* A file that was not read is unknown code, not generated code. */
        if (resolved.binary || (file->inode == 0 && !mapped_file_is_vdso(file)))
            ARRAY_PUSH(&space->mappings, resolved);
    }
    /* The process may have exited meanwhile, which put its files out of reach. */
    if (!address_space_vm(space)) {
        address_space_free(space);
        return -ESRCH;
    }
    findings->space = space;
    return 0;
}
