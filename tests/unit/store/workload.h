/* A seeded imitation of a busy VM, for the store's tests and benchmark: thousands of methods, stacks about 45 deep that
 * seldom repeat, a few Processes, and some collections. */
#pragma once

#include "cog/source/listing.h"
#include "daemon/model/sample.h"

struct workload;

struct workload *workload_new(uint64_t seed, uint32_t method_count);
void workload_free(struct workload *workload);

/* From now on its frames have receivers, blocks and pcs, and its samples have `sources`. Its stacks stay the same. */
void workload_add_details(struct workload *workload, struct vm_sources *sources);
/* For given_sources_new(): a text of about 12 lines for each of its methods. */
bool workload_list(const struct cog_code *code, struct cog_listing *listing);

/* Valid until the next call. */
struct sample workload_sample(struct workload *workload, const struct vm_info *vm, uint64_t time_ns);

/* A running VM whose id is "vm-" and the pid. */
struct vm_info workload_vm(uint32_t pid, uint32_t uid, uint64_t started_ns);
