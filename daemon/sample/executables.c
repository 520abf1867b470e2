#include "daemon/sample/executables.h"

#include "util/clock.h"

#include <bpf/libbpf.h>
#include <pthread.h>
#include <stdio.h>

#define LINGER_NS (10 * NS_PER_S)

static const struct {
    enum anchor_kind kind;
    enum cog_landmark function;
} probes[] = {{ANCHOR_FULL_GC, COG_FULL_GC}, {ANCHOR_CODE_COMPACTION, COG_COMPACT_CODE}};

struct executable {
    struct binary *binary;     /* NULL if the table is free */
    struct task *only_process; /* the one to patch, if the symbols are from a private debug file */
    u32 users;
    u64 released_ns;
    bool is_probed;
    struct bpf_link *links[COUNT_OF(probes)];
};

struct executables {
    struct sampler *sampler;
    bool use_uprobes;
    pthread_mutex_t lock;
    struct executable tables[FP_TABLES];
};

struct executables *executables_new(struct sampler *sampler, bool use_uprobes)
{
    struct executables *executables = xcalloc(1, sizeof *executables);
    executables->sampler = sampler;
    executables->use_uprobes = use_uprobes;
    pthread_mutex_init(&executables->lock, NULL);
    return executables;
}

static void destroy(struct executable *executable)
{
    for (size_t i = 0; i < COUNT_OF(probes); i++)
        bpf_link__destroy(executable->links[i]);
    binary_release(executable->binary);
    task_release(executable->only_process);
}

void executables_free(struct executables *executables)
{
    for (size_t table = 0; executables && table < FP_TABLES; table++)
        destroy(&executables->tables[table]);
    free(executables);
}

static bool serves(const struct executable *executable, const struct binary *binary)
{
    return executable->binary && !executable->only_process && !binary->has_private_debug_file &&
           memcmp(&executable->binary->source, &binary->source, sizeof binary->source) == 0;
}

int executables_acquire(struct executables *executables, struct binary *binary, struct task *process)
{
    int found = -1;
    pthread_mutex_lock(&executables->lock);
    for (int table = 0; table < FP_TABLES; table++) {
        if (serves(&executables->tables[table], binary) || (!executables->tables[table].binary && found < 0))
            found = table;
    }
    if (found >= 0 && !executables->tables[found].binary) {
        executables->tables[found].binary = binary_hold(binary);
        executables->tables[found].only_process = binary->has_private_debug_file ? task_hold(process) : NULL;
        sampler_set_fp_table(executables->sampler, found, &binary->vm_facts->build);
    }
    if (found >= 0)
        executables->tables[found].users++;
    pthread_mutex_unlock(&executables->lock);
    return found;
}

void executables_release(struct executables *executables, int table)
{
    if (table < 0)
        return;
    pthread_mutex_lock(&executables->lock);
    executables->tables[table].users--;
    executables->tables[table].released_ns = monotonic_ns();
    pthread_mutex_unlock(&executables->lock);
}

/* Entry probes only: Cog discards C frames without returning through them, which a return probe does not survive. */
static void set_probes(struct executables *executables, struct executable *executable)
{
    const struct binary *binary = executable->binary;
    executable->is_probed = true;
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        u64 address = binary->vm_facts->build.landmarks[probes[i].function].address;
        u64 offset = address ? binary_file_offset(binary, address) : 0;
        const struct task *process = executable->only_process;
        if (!offset || (process && task_has_exited(process)))
            continue;
        const struct bpf_program *program = sampler_anchor_program(executables->sampler, probes[i].kind);
        executable->links[i] = bpf_program__attach_uprobe(program, false, process ? (pid_t)process->pid : -1,
                                                          proc_path_of_fd(binary->fd).text, offset);
        if (!executable->links[i]) {
            log_warning("cannot set a uprobe in %s: %m; its stacks will be incomplete while it compacts", binary->path);
            return;
        }
    }
}

bool executables_maintain(struct executables *executables)
{
    bool has_any = false;
    for (size_t table = 0; table < FP_TABLES; table++) {
        struct executable *executable = &executables->tables[table], expired = {0};
        pthread_mutex_lock(&executables->lock);
        if (executable->binary && !executable->users && monotonic_ns() > executable->released_ns + LINGER_NS) {
            expired = *executable;
            *executable = (struct executable){0};
        }
        has_any |= executable->binary != NULL;
        bool needs_probes = executable->users && !executable->is_probed && executables->use_uprobes;
        pthread_mutex_unlock(&executables->lock);

        destroy(&expired);
        if (needs_probes)
            set_probes(executables, executable);
    }
    return has_any;
}

bool executables_use_uprobes(const struct executables *executables)
{
    return executables->use_uprobes;
}
