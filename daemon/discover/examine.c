#include "daemon/discover/examine.h"

#include "util/clock.h"

#include <errno.h>

/* A mapping that has changed meanwhile is no failure, since the code feed reports that change. */
static void note_failure(struct catalog *catalog, struct task_findings *findings, int status, const char *path)
{
    if (status < 0 && status != -ENOENT && status != -ESRCH && status != -EINVAL && !findings->failure.message[0])
        catalog_describe_failure(catalog, status, path, &findings->failure);
}

static struct mapping resolve(struct catalog *catalog, const struct task *task, const struct mapped_file *file,
                              struct task_findings *findings, bool is_vm_file)
{
    struct mapping mapping = {.start = file->start, .end = file->end};
    int status = 0;
    if (findings->known_vm && catalog_is_file_of(catalog, task, file, findings->known_vm)) {
        mapping.binary = binary_hold(findings->known_vm);
        status = catalog_add_debug_files(catalog, task, &mapping.binary);
    } else if (findings->known_vm || is_vm_file) {
        status = catalog_binary(catalog, task, file, &mapping.binary);
    } else {
        mapping.binary = catalog_known_binary(catalog, task, file);
    }
    if (is_vm_file && status < 0)
        findings->failure.message[0] = '\0';
    note_failure(catalog, findings, status, file->path);
    findings->is_failure_of_vm_file |= is_vm_file && status < 0;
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
        int kind = catalog_kind(catalog, task, file);
        if (kind == FILE_VM) {
            *vm_file = file;
            return 0;
        }
        if (kind == FILE_PLAIN)
            ARRAY_PUSH(&findings->plain_files, (struct plain_file){file->start, file->device, file->inode});
        note_failure(catalog, findings, kind, file->path);
        if (kind < 0)
            failure = kind == -ENOENT ? -ESRCH : kind;
    }
    return failure;
}

int examine_task(struct catalog *catalog, const struct task *task, struct task_findings *findings)
{
    u64 taken_ns = monotonic_ns();
    __attribute__((cleanup(mapped_code_free))) struct mapped_code code = {0};
    const struct mapped_file *vm_file = NULL;
    int status = mapped_code_read(&code, task);
    note_failure(catalog, findings, status, NULL);
    findings->is_denied = status == -EACCES || status == -EPERM;
    if (status < 0 || (status = find_vm_file(catalog, task, &code, findings, &vm_file)) < 0 || !vm_file)
        return status;

    struct address_space *space = xmemdup(&(struct address_space){.taken_ns = taken_ns}, sizeof *space);
    ARRAY_FOREACH (file, &code.files) {
        struct mapping resolved = resolve(catalog, task, file, findings, file == vm_file);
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
