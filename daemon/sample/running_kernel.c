#include "daemon/sample/running_kernel.h"

#include "daemon/sample/sampler.h"

#include "sampler.skel.h"

#include <bpf/bpf.h>

/* Returns the program's result, or 0. */
static u32 run(const struct bpf_program *program, u64 argument)
{
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = &argument, .ctx_size_in = sizeof argument);
    return bpf_prog_test_run_opts(bpf_program__fd(program), &options) == 0 ? options.retval : 0;
}

static size_t read_code(void *context, u64 address, u8 *bytes, size_t size)
{
    const struct sampler_bpf *programs = context;
    size_t done = 0, step = sizeof programs->bss->kernel_bytes;
    for (; done + step <= size && run(programs->progs.read_kernel_code, address + done); done += step)
        memcpy(bytes + done, programs->bss->kernel_bytes, step);
    return done;
}

/* A BPF program has a name only where net.core.bpf_jit_kallsyms is set. Otherwise the kernel prints the address. */
static void name_code(void *context, u64 address, char *name)
{
    const struct sampler_bpf *programs = context;
    run(programs->progs.name_kernel_address, address);
    if (strncmp(programs->bss->kernel_name, "0x", 2) != 0)
        memcpy(name, programs->bss->kernel_name, KERNEL_NAME_SIZE);
}

static int load_readers_only(struct sampler_bpf *programs)
{
    struct bpf_program *program;
    bpf_object__for_each_program(program, programs->obj) bpf_program__set_autoload(program, false);
    bpf_program__set_autoload(programs->progs.name_kernel_address, true);
    bpf_program__set_autoload(programs->progs.read_kernel_code, true);
    bpf_program__set_autoload(programs->progs.show_user_read, true);
    struct bpf_map *map;
    bpf_object__for_each_map(map, programs->obj) bpf_map__set_autocreate(map, bpf_map__is_internal(map));
    return sampler_bpf__load(programs);
}

enum copy_verdict running_kernel_check_copies(void)
{
    enum copy_verdict verdict = COPY_UNKNOWN;
    struct sampler_bpf *programs = sampler_open_programs();
    if (programs && load_readers_only(programs) == 0) {
        run(programs->progs.show_user_read, 0);
        verdict = copy_check(&(struct kernel_code){read_code, name_code, programs}, programs->bss->own_address);
    }
    sampler_bpf__destroy(programs);
    return verdict;
}
