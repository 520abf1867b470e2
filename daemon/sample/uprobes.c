#include "daemon/sample/uprobes.h"

#include <bpf/libbpf.h>

static const struct {
    enum anchor_kind kind;
    enum cog_landmark function;
} probed[] = {{ANCHOR_FULL_GC, COG_FULL_GC}, {ANCHOR_CODE_COMPACTION, COG_COMPACT_CODE}};

enum stage {
    UNSET,
    SETTING,
    SETTLED, /* they are set, or no longer wanted */
};

struct uprobes {
    atomic_uint references; /* one for the creator, and one for each job; only jobs release them */
    _Atomic enum stage stage;
    bool has_failed;
    struct sampler *sampler;
    struct jobs *jobs;
    struct binary *binary;
    struct task *task;
    struct bpf_link *links[COUNT_OF(probed)];
};

struct uprobes_job {
    struct job job;
    struct uprobes *uprobes;
};

struct uprobes *uprobes_new(struct sampler *sampler, struct jobs *jobs, struct binary *binary, struct task *task)
{
    struct uprobes uprobes = {1, UNSET, false, sampler, jobs, binary_hold(binary), task ? task_hold(task) : NULL, {0}};
    return xmemdup(&uprobes, sizeof uprobes);
}

/* Entry probes only: Cog discards C frames without returning through them, which a return probe does not survive. */
static bool attach(struct uprobes *uprobes)
{
    const struct binary *binary = uprobes->binary;
    const struct task *task = uprobes->task;
    for (size_t i = 0; i < COUNT_OF(probed); i++) {
        u64 address = binary->vm_facts->build.landmarks[probed[i].function].address;
        u64 offset = address ? binary_file_offset(binary, address) : 0;
        /* The pid of a process that has exited may be another user's by now. */
        if (uprobes->links[i] || !offset || (task && task_has_exited(task)))
            continue;
        uprobes->links[i] =
            bpf_program__attach_uprobe(sampler_anchor_program(uprobes->sampler, probed[i].kind), false,
                                       task ? (pid_t)task->pid : -1, proc_path_of_fd(binary->fd).text, offset);
        if (!uprobes->links[i]) {
            if (!uprobes->has_failed)
                log_warning("cannot set a uprobe in %s: %m; until a later try works, its stacks are incomplete while "
                            "it compacts",
                            binary->path);
            uprobes->has_failed = true;
            return false;
        }
    }
    return true;
}

static bool advance(struct uprobes *uprobes, enum stage from, enum stage to)
{
    return atomic_compare_exchange_strong(&uprobes->stage, &from, to);
}

static void run(struct job *job)
{
    struct uprobes *uprobes = ((struct uprobes_job *)job)->uprobes;
    free(job);
    if (advance(uprobes, UNSET, SETTING))
        advance(uprobes, SETTING, attach(uprobes) ? SETTLED : UNSET);
    if (atomic_fetch_sub(&uprobes->references, 1) > 1)
        return;
    for (size_t i = 0; i < COUNT_OF(probed); i++)
        bpf_link__destroy(uprobes->links[i]);
    binary_release(uprobes->binary);
    task_release(uprobes->task);
    free(uprobes);
}

static void submit(struct uprobes *uprobes, struct account *account)
{
    struct uprobes_job job = {{.run = run, .account = account}, uprobes};
    jobs_submit(uprobes->jobs, xmemdup(&job, sizeof job));
}

void uprobes_set(struct uprobes *uprobes, struct account *account)
{
    if (uprobes->stage != UNSET)
        return;
    uprobes->references++;
    submit(uprobes, account);
}

bool uprobes_are_set(const struct uprobes *uprobes)
{
    bool are_set = uprobes && uprobes->stage == SETTLED;
    for (size_t i = 0; are_set && i < COUNT_OF(probed); i++)
        are_set = uprobes->links[i];
    return are_set;
}

void uprobes_free(struct uprobes *uprobes, struct account *account)
{
    if (!uprobes)
        return;
    uprobes->stage = SETTLED;
    submit(uprobes, account);
}
