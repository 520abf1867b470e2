#include "daemon/sample/executables.h"

#include "util/clock.h"

/* An unused executable is kept this long, so that VMs which start one after another find their uprobes set. */
#define LINGER_NS (10 * NS_PER_S)

struct executable {
    struct binary *binary;
    int fp_table;
    struct uprobes *uprobes;
    ARRAY(struct executable_use *) uses;
    struct charge charge; /* to the user of `uses[0]`; with no uses, to the user who had the last */
    u64 released_ns;
};

struct executables {
    struct sampler *sampler;
    struct jobs *jobs;
    bool use_uprobes;
    ARRAY(struct executable *) all;
    bool is_table_taken[FP_TABLES];
};

struct executables *executables_new(struct sampler *sampler, struct jobs *jobs, bool use_uprobes)
{
    struct executables executables = {.sampler = sampler, .jobs = jobs, .use_uprobes = use_uprobes};
    return xmemdup(&executables, sizeof executables);
}

static void remove_at(struct executables *executables, size_t index)
{
    struct executable *executable = executables->all.items[index];
    ARRAY_REMOVE(&executables->all, index);
    if (executable->fp_table >= 0)
        executables->is_table_taken[executable->fp_table] = false;
    uprobes_free(executable->uprobes, executable->charge.account);
    charge_set(&executable->charge, 0);
    binary_release(executable->binary);
    ARRAY_FREE(&executable->uses);
    free(executable);
}

void executables_expire(struct executables *executables, u64 now_ns)
{
    for (size_t i = executables->all.count; i-- > 0;) {
        const struct executable *executable = executables->all.items[i];
        if (executable->uses.count == 0 && now_ns > executable->released_ns + LINGER_NS)
            remove_at(executables, i);
    }
}

void executables_free(struct executables *executables)
{
    if (!executables)
        return;
    executables_expire(executables, UINT64_MAX);
    ARRAY_FREE(&executables->all);
    free(executables);
}

static struct executable *find(const struct executables *executables, const struct binary *binary)
{
    ARRAY_FOREACH (executable, &executables->all) {
        const struct binary *known = (*executable)->binary;
        if (known->has_private_debug_file == binary->has_private_debug_file &&
            memcmp(&known->source, &binary->source, sizeof binary->source) == 0)
            return *executable;
    }
    return NULL;
}

static int take_table(struct executables *executables, const struct cog_build *build)
{
    for (int table = 0; build->fp_range_count && table < FP_TABLES; table++) {
        if (!executables->is_table_taken[table]) {
            executables->is_table_taken[table] = true;
            sampler_set_fp_table(executables->sampler, table, build);
            return table;
        }
    }
    return -1;
}

static bool takes_uprobes(const struct executables *executables, const struct binary *binary)
{
    return executables->use_uprobes && binary_takes_uprobes(binary);
}

static struct executable *add(struct executables *executables, struct binary *binary, struct account *account)
{
    /* If the user is at the limit, their executables that no VM uses are dropped to make room. */
    for (size_t i = executables->all.count; i-- > 0 && !account_has_room(account, RESOURCE_EXECUTABLES);) {
        if (executables->all.items[i]->uses.count == 0 && executables->all.items[i]->charge.account == account)
            remove_at(executables, i);
    }
    if (!account_has_room(account, RESOURCE_EXECUTABLES))
        return NULL;

    struct executable *executable = xcalloc(1, sizeof *executable);
    executable->binary = binary_hold(binary);
    executable->fp_table = take_table(executables, &binary->vm_facts->build);
    executable->charge = (struct charge){account, RESOURCE_EXECUTABLES, 0};
    charge_set(&executable->charge, 1);
    if (takes_uprobes(executables, binary) && !binary->has_private_debug_file)
        executable->uprobes = uprobes_new(executables->sampler, executables->jobs, binary, NULL);
    ARRAY_PUSH(&executables->all, executable);
    return executable;
}

static void charge_first_use(struct executable *executable)
{
    if (executable->uses.count)
        charge_move(&executable->charge, executable->uses.items[0]->account);
}

void executables_acquire(struct executables *executables, struct executable_use *use, struct binary *binary,
                         struct task *task, struct account *account)
{
    struct executable *executable = find(executables, binary) ?: add(executables, binary, account);
    *use = (struct executable_use){executable, NULL, account, executable ? executable->fp_table : -1};
    if (!executable)
        return;
    ARRAY_PUSH(&executable->uses, use);
    charge_first_use(executable);
    if (takes_uprobes(executables, binary) && !executable->uprobes)
        use->own_uprobes = uprobes_new(executables->sampler, executables->jobs, binary, task);
    executable_use_set_uprobes(use);
}

void executable_use_set_uprobes(const struct executable_use *use)
{
    struct uprobes *uprobes = use->executable ? use->executable->uprobes ?: use->own_uprobes : NULL;
    if (uprobes)
        uprobes_set(uprobes, use->account);
}

bool executable_use_has_uprobes(const struct executable_use *use)
{
    return use->executable && uprobes_are_set(use->executable->uprobes);
}

void executable_use_move(struct executable_use *use, struct account *account)
{
    use->account = account;
    if (use->executable)
        charge_first_use(use->executable);
}

void executable_use_release(struct executable_use *use)
{
    struct executable *executable = use->executable;
    if (!executable)
        return;
    size_t index = 0;
    while (executable->uses.items[index] != use)
        index++;
    ARRAY_REMOVE(&executable->uses, index);
    executable->released_ns = monotonic_ns();
    charge_first_use(executable);
    uprobes_free(use->own_uprobes, use->account);
}
