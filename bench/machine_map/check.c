/* Starts a VM that runs list_jitted.st, checks each method that it lists, and prints the counts as JSON. */
#include "bench/machine_map/check.h"

#include "bench/methods/vm_methods.h"
#include "util/array.h"

#include <err.h>
#include <stdio.h>
#include <time.h>

enum {
    MAX_TOLD = 10
};

static struct vm_methods listed; /* each is followed by its pc data */
static ARRAY(struct jitted) methods;

void judge(struct tally *tally, const struct jitted *method, u32 offset, bool is_known, bool is_right, const char *what)
{
    tally->checked++;
    if (is_known && is_right)
        return;
    if (++*(is_known ? &tally->wrong : &tally->unknown) <= MAX_TOLD)
        warnx("%s, part %u, offset %u: %s is %s", method->code->name, method->part, offset, what,
              is_known ? "wrong" : "unknown");
}

static u64 cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (u64)now.tv_sec * 1000000000 + (u64)now.tv_nsec;
}

/* Returns how many of those listed could not be copied. */
static u64 check_listed(struct findings *findings)
{
    const struct cog_vm *vm = &listed.tracee.vm;
    u64 not_copied = 0;
    for (u64 i = 0; i + 1 < listed.count; i += 2) {
        struct cog_method_copy copy = vm_methods_copy(&listed, i);
        if (!copy.code || !copy.machine) {
            not_copied++;
            continue;
        }
        struct jitted method = {
            .address = cog_vm_word(vm, slot_address(cog_vm_word(vm, listed.first_slot + i * WORD), 0)),
            .code = cog_code_hold(copy.code),
            .part = copy.part,
            .machine = xmemdup(copy.machine, copy.machine_size),
            .size = copy.machine_size,
            .map = cog_map_new(copy.code, copy.part, copy.machine, copy.machine_size, &listed.tracee.target.layout),
        };
        check_entries(&listed.tracee, &method, cog_vm_word(vm, listed.first_slot + (i + 1) * WORD), findings);
        ARRAY_PUSH(&methods, method);
    }
    return not_copied;
}

static void print_cost(void)
{
    u64 bytes = 0, start = cpu_ns();
    ARRAY_FOREACH (method, &methods) {
        struct cog_map *map =
            cog_map_new(method->code, method->part, method->machine, method->size, &listed.tracee.target.layout);
        bytes += cog_map_bytes(map);
        cog_map_free(map);
    }
    printf("\"ns_a_map\": %llu, \"bytes_a_map\": %llu", (cpu_ns() - start) / methods.count, bytes / methods.count);
}

static void print_tally(const char *name, struct tally tally)
{
    printf(", \"%s\": {\"checked\": %llu, \"unknown\": %llu, \"wrong\": %llu}", name, tally.checked, tally.unknown,
           tally.wrong);
}

static int compare_addresses(const void *a, const void *b)
{
    u64 first = ((const struct jitted *)a)->address, second = ((const struct jitted *)b)->address;
    return (first > second) - (first < second);
}

int main(int count, char **words)
{
    if (count < 3)
        errx(2, "usage: check-machine-map INSTRUCTIONS_TO_STEP VM ARGUMENT...");
    vm_methods_start(&listed, words + 2);
    tracee_stop_heartbeat(&listed.tracee);
    struct findings findings = {0};
    u64 not_copied = check_listed(&findings);
    if (!methods.count)
        errx(1, "the VM listed no jitted method");
    qsort(methods.items, methods.count, sizeof *methods.items, compare_addresses);
    check_receivers(&listed.tracee, methods.items, methods.count, strtoull(words[1], NULL, 10), &findings.receivers);
    vm_methods_end(&listed);

    size_t full_blocks = 0;
    ARRAY_FOREACH (method, &methods)
        full_blocks += method->part != 0;
    printf("{\"methods\": %zu, \"full_blocks\": %zu, \"not_copied\": %llu, ", methods.count - full_blocks, full_blocks,
           not_copied);
    print_cost();
    print_tally("pc_data", findings.pc_data);
    print_tally("embedded_blocks", findings.blocks);
    print_tally("selectors", findings.selectors);
    print_tally("instructions", findings.instructions);
    print_tally("receivers", findings.receivers);
    printf("}\n");

    ARRAY_FOREACH (method, &methods) {
        cog_code_release(method->code);
        cog_map_free(method->map);
        free(method->machine);
    }
    ARRAY_FREE(&methods);
    return fflush(stdout) != 0;
}
