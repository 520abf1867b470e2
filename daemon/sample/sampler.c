#include "daemon/sample/sampler.h"

#include "daemon/host/proc.h"
#include "daemon/sample/kernel_check.h"
#include "util/clock.h"
#include "util/memory.h"

#include "sampler.skel.h"

#include <bpf/bpf.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/random.h>

/* The kernel's PROC_PID_INIT_INO. */
#define HOST_PID_NAMESPACE 0xEFFFFFFCU

#define SLOTS_BYTES (MAX_VMS * sizeof(struct vm_slot))
#define SHARES_BYTES (MAX_VMS * sizeof(u64))
#define FP_RANGES_BYTES (sizeof(struct cog_fp_range) * FP_TABLES * COG_MAX_FP_RANGES)

struct holding {
    u32 vms;
    u32 payer; /* of the first VM that took this share or table */
};

struct sampler {
    struct sampler_handlers handlers;
    struct sampler_bpf *programs;
    struct ring_buffer *rings;
    struct vm_slot *slots;
    struct cog_fp_range *fp_ranges;
    u64 *ring_shares;
    struct holding shares[MAX_VMS], name_tables[NAME_TABLES];
    u64 last_serial, drain_start_ns;
    pthread_mutex_t iterator_lock, loading_lock;
    struct sampler_bpf *extras[SAMPLER_EXTRA_COUNT]; /* each is one more program, on the maps of `programs` */
    struct bpf_link *switch_link;
};

__attribute__((format(printf, 2, 0))) static int log_libbpf(enum libbpf_print_level level, const char *format,
                                                            va_list arguments)
{
    AUTO_FREE char *text = NULL;
    if (level != LIBBPF_WARN || vasprintf(&text, format, arguments) < 0)
        return 0;
    /* A verifier's log says what is wrong at its end. */
    enum {
        TAIL = 4000
    };
    char *rest = text + (strlen(text) > TAIL ? strlen(text) - TAIL : 0);
    for (char *line; (line = strsep(&rest, "\n"));) {
        if (line[0])
            log_debug("%s", line);
    }
    return 0;
}

static int on_record(void *context, void *record, size_t size)
{
    struct sampler *sampler = context;
    const struct record_header *header = record;
    __atomic_fetch_sub(&sampler->ring_shares[header->share], size, __ATOMIC_RELAXED);
    sampler->handlers.on_record(sampler->handlers.context, record, size);
    /* A record newer than the drain ends it: on a negative result, libbpf consumes the record and stops. */
    return header->time_ns > sampler->drain_start_ns ? -EINTR : 0;
}

static int on_doorbell(void *context, void *reason, size_t size __attribute__((unused)))
{
    struct sampler *sampler = context;
    sampler->handlers.on_doorbell(sampler->handlers.context, *(u64 *)reason);
    return 0;
}

static void *map_array(const struct bpf_map *map, size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);
    return memory == MAP_FAILED ? NULL : memory;
}

struct sampler_bpf *sampler_open_programs(void)
{
    libbpf_set_print(log_libbpf);
    return sampler_bpf__open();
}

static int load(struct sampler *sampler, struct error *error)
{
    struct sampler_bpf *programs = sampler->programs = sampler_open_programs();
    if (!programs)
        return error_set(error, -errno, "cannot open the BPF programs: %m");
    uint64_t namespace = proc_pid_namespace(PROC_SELF);
    programs->rodata->daemon_pid_namespace = namespace == HOST_PID_NAMESPACE ? 0 : namespace;
    bpf_map__set_max_entries(programs->maps.lanes, ANCHOR_LANES + libbpf_num_possible_cpus());
    if (sampler_bpf__load(programs) != 0)
        return error_set(error, -errno, "the kernel refused the BPF programs: %m; --verbose shows its reasons");

    programs->links.after_exec = bpf_program__attach(programs->progs.after_exec);
    programs->links.after_fork = programs->links.after_exec ? bpf_program__attach(programs->progs.after_fork) : NULL;
    if (!programs->links.after_fork)
        return error_set(error, -errno,
                         "cannot attach to the scheduler's tracepoints: %m; they need CONFIG_BPF_EVENTS");
    /* A kernel without this tracepoint has no CPU hotplug. */
    programs->links.after_cpu_hotplug = bpf_program__attach(programs->progs.after_cpu_hotplug);
    return 0;
}

static int map_all(struct sampler *sampler, struct error *error)
{
    struct sampler_bpf *programs = sampler->programs;
    sampler->slots = map_array(programs->maps.vm_slots, SLOTS_BYTES);
    sampler->fp_ranges = map_array(programs->maps.fp_ranges, FP_RANGES_BYTES);
    sampler->ring_shares = map_array(programs->maps.ring_shares, SHARES_BYTES);
    sampler->rings = ring_buffer__new(bpf_map__fd(programs->maps.doorbell), on_doorbell, sampler, NULL);
    if (!sampler->slots || !sampler->fp_ranges || !sampler->ring_shares || !sampler->rings ||
        ring_buffer__add(sampler->rings, bpf_map__fd(programs->maps.records), on_record, sampler) != 0)
        return error_set(error, -errno, "cannot map the BPF buffers: %m");
    return 0;
}

int sampler_new(struct sampler **sampler, const struct sampler_handlers *handlers, struct error *error)
{
    struct sampler *made = xcalloc(1, sizeof *made);
    made->handlers = *handlers;
    pthread_mutex_init(&made->iterator_lock, NULL);
    pthread_mutex_init(&made->loading_lock, NULL);
    int status = load(made, error);
    status = status < 0 ? status : map_all(made, error);
    if (status < 0)
        sampler_free(made);
    else
        *sampler = made;
    return status;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    ring_buffer__free(sampler->rings);
    if (sampler->slots)
        munmap(sampler->slots, SLOTS_BYTES);
    if (sampler->fp_ranges)
        munmap(sampler->fp_ranges, FP_RANGES_BYTES);
    if (sampler->ring_shares)
        munmap(sampler->ring_shares, SHARES_BYTES);
    bpf_link__destroy(sampler->switch_link);
    for (size_t i = 0; i < COUNT_OF(sampler->extras); i++)
        sampler_bpf__destroy(sampler->extras[i]);
    sampler_bpf__destroy(sampler->programs);
    free(sampler);
}

static struct bpf_program *program_of(const struct sampler_bpf *programs, enum sampler_extra extra)
{
    return extra == SAMPLER_WAITS   ? programs->progs.on_switch
           : extra == SAMPLER_FATES ? programs->progs.on_collector_step
                                    : programs->progs.on_watchpoint;
}

static int load_extra(struct sampler *sampler, enum sampler_extra extra)
{
    struct sampler_bpf *programs = sampler_open_programs();
    if (!programs)
        return -errno;
    programs->rodata->daemon_pid_namespace = sampler->programs->rodata->daemon_pid_namespace;
    struct bpf_program *program;
    bpf_object__for_each_program(program, programs->obj)
        bpf_program__set_autoload(program, program == program_of(programs, extra));
    int status = 0;
    struct bpf_map *map;
    bpf_object__for_each_map(map, programs->obj)
    {
        if (status == 0 && !bpf_map__is_internal(map))
            status =
                bpf_map__reuse_fd(map, bpf_object__find_map_fd_by_name(sampler->programs->obj, bpf_map__name(map)));
    }
    status = status < 0 ? status : sampler_bpf__load(programs);
    if (status < 0)
        sampler_bpf__destroy(programs);
    else
        sampler->extras[extra] = programs;
    return status;
}

int sampler_load_extra(struct sampler *sampler, enum sampler_extra extra, struct error *error)
{
    pthread_mutex_lock(&sampler->loading_lock);
    int status = sampler->extras[extra] ? 0 : load_extra(sampler, extra);
    pthread_mutex_unlock(&sampler->loading_lock);
    if (status < 0 && kernel_is_locked_down())
        return error_set(error, -ENOTSUP, "this mode cannot start: " LOCKDOWN_REASON);
    if (status < 0)
        return error_set(error, -ENOTSUP,
                         "the kernel refused the BPF program for this mode (%s); st-spyd --verbose shows its reasons",
                         strerror(-status));
    return 0;
}

int sampler_trace_switches(struct sampler *sampler, bool is_wanted)
{
    if (is_wanted && !sampler->switch_link)
        sampler->switch_link = bpf_program__attach(program_of(sampler->extras[SAMPLER_WAITS], SAMPLER_WAITS));
    if (is_wanted)
        return sampler->switch_link ? 0 : -errno;
    bpf_link__destroy(sampler->switch_link);
    sampler->switch_link = NULL;
    return 0;
}

int sampler_fd(const struct sampler *sampler)
{
    return ring_buffer__epoll_fd(sampler->rings);
}

void sampler_drain(struct sampler *sampler)
{
    sampler->drain_start_ns = monotonic_ns();
    ring_buffer__consume(sampler->rings);
}

static u32 hold(struct holding *holdings, u32 index, u32 payer)
{
    if (holdings[index].vms++ == 0)
        holdings[index].payer = payer;
    return index;
}

/* Picks the counter of the payer's bytes in the ring: the one that their other VMs use, or else a free one. There are
 * as many as slots, so one is free. One that still counts its last user's records is the last choice. */
static u32 take_share(struct sampler *sampler, u32 payer)
{
    u32 best = 0, best_rank = 0;
    for (u32 i = 0; i < MAX_VMS; i++) {
        const struct holding *share = &sampler->shares[i];
        bool is_empty = __atomic_load_n(&sampler->ring_shares[i], __ATOMIC_RELAXED) == 0;
        u32 rank = share->vms ? 3 * (share->payer == payer) : 1 + is_empty;
        if (rank > best_rank) {
            best = i;
            best_rank = rank;
        }
    }
    return hold(sampler->shares, best, payer);
}

/* The walker remembers in a name table which methods it has sent. VMs that share one evict each other's entries, which
 * costs them time. So a user's VMs share among themselves before the tables run out. */
static u32 take_name_table(struct sampler *sampler, u32 payer)
{
    const struct holding *tables = sampler->name_tables;
    u32 own = 0, unused = 0, emptiest = 0, emptiest_own = NAME_TABLES;
    for (u32 i = 0; i < NAME_TABLES; i++) {
        bool is_own = tables[i].vms && tables[i].payer == payer;
        own += is_own;
        unused += !tables[i].vms;
        emptiest = tables[i].vms < tables[emptiest].vms ? i : emptiest;
        if (is_own && (emptiest_own == NAME_TABLES || tables[i].vms < tables[emptiest_own].vms))
            emptiest_own = i;
    }
    return hold(sampler->name_tables, own && own >= SHARE_OF_FREE * unused ? emptiest_own : emptiest, payer);
}

struct vm_slot *sampler_add_vm(struct sampler *sampler, u32 pid, u32 payer, const struct cog_target *target,
                               u32 fp_table)
{
    u32 index = 0;
    while (index < MAX_VMS && sampler->slots[index].serial)
        index++;
    if (index == MAX_VMS)
        return NULL;

    struct vm_slot *slot = &sampler->slots[index];
    *slot = (struct vm_slot){
        .is_cog = target != NULL,
        .name_table = take_name_table(sampler, payer),
        .share = take_share(sampler, payer),
        .fp_table = fp_table,
        .smalltalk_tid = pid,
    };
    if (target)
        slot->target = *target;
    if (getrandom(slot->salt, sizeof slot->salt, 0) != sizeof slot->salt ||
        bpf_map_update_elem(bpf_map__fd(sampler->programs->maps.slot_by_pid), &pid, &index, BPF_ANY) != 0) {
        sampler_free_slot(sampler, slot);
        return NULL;
    }
    slot->serial = ++sampler->last_serial;
    return slot;
}

void sampler_set_payer(struct sampler *sampler, struct vm_slot *slot, u32 payer)
{
    sampler->shares[slot->share].vms--;
    slot->share = take_share(sampler, payer);
}

void sampler_forget_pid(struct sampler *sampler, u32 pid)
{
    bpf_map_delete_elem(bpf_map__fd(sampler->programs->maps.slot_by_pid), &pid);
}

void sampler_free_slot(struct sampler *sampler, struct vm_slot *slot)
{
    sampler->name_tables[slot->name_table].vms--;
    sampler->shares[slot->share].vms--;
    slot->serial = 0;
}

u32 sampler_slot_index(const struct sampler *sampler, const struct vm_slot *slot)
{
    return slot - sampler->slots;
}

bool sampler_knows_pid(struct sampler *sampler, u32 pid)
{
    u32 index;
    return bpf_map_lookup_elem(bpf_map__fd(sampler->programs->maps.slot_by_pid), &pid, &index) == 0;
}

void sampler_set_fp_table(struct sampler *sampler, u32 table, const struct cog_build *build)
{
    memcpy(sampler->fp_ranges + (size_t)table * COG_MAX_FP_RANGES, build->fp_ranges,
           build->fp_range_count * sizeof *build->fp_ranges);
}

void sampler_always_ring_for(struct sampler *sampler, struct executable_key executable)
{
    bpf_map_update_elem(bpf_map__fd(sampler->programs->maps.executable_runs), &executable, &(u32){RING_ALWAYS},
                        BPF_ANY);
}

void sampler_name_kernel_address(void *sampler, u64 address, char *name, size_t name_size)
{
    struct sampler_bpf *programs = ((struct sampler *)sampler)->programs;
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof address);
    if (bpf_prog_test_run_opts(bpf_program__fd(programs->progs.name_kernel_address), &run) == 0)
        snprintf(name, name_size, "%s", programs->bss->kernel_name);
}

/* The iterator visits the threads of one process, or before Linux 6.1 of all, until the BPF program finds the wanted
 * one. It is not limited to that thread: before commit 9495a5b731fc, such an iterator finds only a group's leader. */
static int link_thread_iterator(const struct sampler *sampler, u32 pid)
{
    int program = bpf_program__fd(sampler->programs->progs.read_thread_state);
    union bpf_iter_link_info only = {.task.pid = pid};
    LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &only, .iter_info_len = sizeof only);
    int link = bpf_link_create(program, 0, BPF_TRACE_ITER, &options);
    return link >= 0 ? link : bpf_link_create(program, 0, BPF_TRACE_ITER, NULL);
}

int sampler_read_thread(struct sampler *sampler, u32 pid, u32 tid, struct thread_state *state)
{
    AUTO_CLOSE int link = link_thread_iterator(sampler, pid);
    AUTO_CLOSE int iterator = link < 0 ? link : bpf_iter_create(link);
    if (iterator < 0)
        return iterator;
    pthread_mutex_lock(&sampler->iterator_lock);
    sampler->programs->bss->wanted_pid = pid;
    sampler->programs->bss->wanted_tid = tid;
    ssize_t size = read(iterator, state, sizeof *state);
    pthread_mutex_unlock(&sampler->iterator_lock);
    return size == sizeof *state ? 0 : -ESRCH;
}

int sampler_timer_program(const struct sampler *sampler)
{
    return bpf_program__fd(sampler->programs->progs.take_sample);
}

int sampler_watchpoint_program(const struct sampler *sampler)
{
    return bpf_program__fd(program_of(sampler->extras[SAMPLER_ALLOCATIONS], SAMPLER_ALLOCATIONS));
}

const struct bpf_program *sampler_collector_program(const struct sampler *sampler)
{
    return program_of(sampler->extras[SAMPLER_FATES], SAMPLER_FATES);
}

int sampler_set_followed_table(const struct sampler *sampler, const struct vm_slot *slot,
                               const struct cog_followed *table)
{
    int tables = bpf_map__fd(sampler->programs->maps.followed_tables);
    u32 index = sampler_slot_index(sampler, slot);
    if (!table)
        return bpf_map_delete_elem(tables, &index);
    AUTO_CLOSE int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, "followed", sizeof(u32), sizeof *table, 1, NULL);
    if (map < 0)
        return map;
    return bpf_map_update_elem(map, &(u32){0}, table, BPF_ANY) ?: bpf_map_update_elem(tables, &index, &map, BPF_ANY);
}

const struct bpf_program *sampler_anchor_program(const struct sampler *sampler, enum anchor_kind kind)
{
    return kind == ANCHOR_FULL_GC ? sampler->programs->progs.before_full_gc
                                  : sampler->programs->progs.before_code_compaction;
}

void sampler_run_time(const struct sampler *sampler, uint64_t *runs, uint64_t *time_ns)
{
    struct bpf_prog_info info = {0};
    bpf_obj_get_info_by_fd(sampler_timer_program(sampler), &info, &(u32){sizeof info});
    *runs = info.run_cnt;
    *time_ns = info.run_time_ns;
}
