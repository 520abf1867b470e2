/* The loaded kernel programs and their maps. Use it on the engine's loop, except where noted. */
#pragma once

#include "bpf/records.h"
#include "cog/build.h"
#include "util/log.h"

#include <stdint.h>

struct bpf_program;
struct sampler;
struct sampler_bpf;

struct sampler_handlers {
    void (*on_record)(void *context, const void *record, size_t size);
    void (*on_doorbell)(void *context, enum doorbell reason);
    void *context;
};

int sampler_new(struct sampler **sampler, const struct sampler_handlers *handlers, struct error *error);
void sampler_free(struct sampler *sampler);

/* A copy of the programs of its own, not yet loaded, or NULL. */
struct sampler_bpf *sampler_open_programs(void);

/* The programs that are loaded only once a recording asks for them. */
enum sampler_extra {
    SAMPLER_WAITS,
    SAMPLER_ALLOCATIONS,
    SAMPLER_FATES,
    SAMPLER_EXTRA_COUNT,
};

/* Safe from any thread. The first call is slow, so the loop must not make it. */
int sampler_load_extra(struct sampler *sampler, enum sampler_extra extra, struct error *error);

/* Starts or stops the records of waits, for the VMs whose slots want them. Starting needs SAMPLER_WAITS. */
int sampler_trace_switches(struct sampler *sampler, bool is_wanted);

/* Readable when the doorbell rings or the ring is filling. */
int sampler_fd(const struct sampler *sampler);

/* Hands over the records made until now. It returns in bounded time, though more keep coming. */
void sampler_drain(struct sampler *sampler);

/* From now on the kernel programs know `pid` as a VM. `target` is NULL without Smalltalk frames. Returns its slot, or
 * NULL if all are taken. */
struct vm_slot *sampler_add_vm(struct sampler *sampler, u32 pid, u32 payer, const struct cog_target *target,
                               u32 fp_table);
/* From now on the VM's records count toward `payer`'s share of the ring. */
void sampler_set_payer(struct sampler *sampler, struct vm_slot *slot, u32 payer);
void sampler_forget_pid(struct sampler *sampler, u32 pid);
void sampler_free_slot(struct sampler *sampler, struct vm_slot *slot);
u32 sampler_slot_index(const struct sampler *sampler, const struct vm_slot *slot);

/* False once the process has called exec. */
bool sampler_knows_pid(struct sampler *sampler, u32 pid);

void sampler_always_ring_for(struct sampler *sampler, struct executable_key executable);

/* A `kernel_lookup` for symbolize/kernel_names.h. */
void sampler_name_kernel_address(void *sampler, u64 address, char *name, size_t name_size);

/* These are safe from any thread. */
void sampler_set_fp_table(struct sampler *sampler, u32 table, const struct cog_build *build);
int sampler_read_thread(struct sampler *sampler, u32 pid, u32 tid, struct thread_state *state); /* -ESRCH if gone */
int sampler_timer_program(const struct sampler *sampler);
int sampler_watchpoint_program(const struct sampler *sampler);                      /* needs SAMPLER_ALLOCATIONS */
const struct bpf_program *sampler_collector_program(const struct sampler *sampler); /* needs SAMPLER_FATES */
/* Gives the slot a copy of `table`, or with NULL takes its table away. It waits for the kernel, so not on the loop. */
int sampler_set_followed_table(const struct sampler *sampler, const struct vm_slot *slot,
                               const struct cog_followed *table);
const struct bpf_program *sampler_anchor_program(const struct sampler *sampler, enum anchor_kind kind);
void sampler_run_time(const struct sampler *sampler, uint64_t *runs, uint64_t *time_ns);
