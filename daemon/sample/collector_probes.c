#include "daemon/sample/collector_probes.h"

#include <bpf/libbpf.h>
#include <errno.h>

/* Entry probes only, as in uprobes.c. */
static int attach(struct collector_probes *probes, enum cog_collector_step step, const struct task *task,
                  const struct binary *binary, struct error *error)
{
    const char *name = cog_landmark_symbols[COG_FIRST_COLLECTOR_STEP + step];
    u64 offset = binary_file_offset(binary, binary->vm_facts->build.landmarks[COG_FIRST_COLLECTOR_STEP + step].address);
    if (!offset)
        return error_set(error, -ENOTSUP, "its symbol `%s` lies outside its code", name);
    /* The pid of a process that has exited may be another user's by now. */
    if (task_has_exited(task))
        return error_set(error, -ESRCH, "it has ended");
    LIBBPF_OPTS(bpf_uprobe_opts, options, .bpf_cookie = step);
    probes->links[step] = bpf_program__attach_uprobe_opts(sampler_collector_program(probes->sampler), (pid_t)task->pid,
                                                          proc_path_of_fd(binary->fd).text, offset, &options);
    return probes->links[step] ? 0 : error_set(error, -errno, "the kernel refused a uprobe on its `%s`: %m", name);
}

int collector_probes_set(struct collector_probes *probes, const struct task *task, const struct binary *binary,
                         const struct cog_vm *cog, struct error *error)
{
    for (enum cog_collector_step step = 0; step < COG_COLLECTOR_STEPS; step++) {
        int status = attach(probes, step, task, binary, error);
        if (status < 0)
            return status;
    }
    AUTO_FREE struct cog_followed *table = xcalloc(1, sizeof *table);
    const struct cog_location *perm_start = &cog->build->globals[COG_PERM_START];
    table->slot = sampler_slot_index(probes->sampler, probes->slot);
    table->collector = (struct cog_collector){
        .scavenges = cog_vm_address(cog, COG_SCAVENGES),
        .full_collections = cog_vm_address(cog, COG_FULL_GCS),
        .first_mobile = cog_vm_address(cog, COG_FIRST_MOBILE),
        .last_mobile = cog_vm_address(cog, COG_LAST_MOBILE),
        .free_lists = cog_vm_address(cog, COG_FREE_LISTS),
        .memory_map = perm_start->address ? cog->bias + perm_start->address : 0,
        .perm_start_offset = perm_start->field,
    };
    int status = sampler_set_followed_table(probes->sampler, probes->slot, table);
    return status < 0 ? error_set(error, status, "the kernel refused a table for its objects: %s", strerror(-status))
                      : 0;
}

void collector_probes_remove(struct collector_probes *probes)
{
    sampler_set_followed_table(probes->sampler, probes->slot, NULL);
    for (enum cog_collector_step step = 0; step < COG_COLLECTOR_STEPS; step++) {
        bpf_link__destroy(probes->links[step]);
        probes->links[step] = NULL;
    }
}
