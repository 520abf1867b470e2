/* uprobes.c alone, with a kernel that refuses on request, and jobs that run at once. */
#include "daemon/sample/uprobes.h"
#include "tests/unit/unit.h"

#include <bpf/libbpf.h>
#include <errno.h>

static struct {
    int links, room, attempts;
} kernel;

struct bpf_link *bpf_program__attach_uprobe(const struct bpf_program *prog __attribute__((unused)),
                                            bool retprobe __attribute__((unused)), pid_t pid __attribute__((unused)),
                                            const char *binary_path __attribute__((unused)),
                                            size_t func_offset __attribute__((unused)))
{
    kernel.attempts++;
    errno = EMFILE;
    if (kernel.links == kernel.room)
        return NULL;
    kernel.links++;
    return (struct bpf_link *)&kernel;
}

int bpf_link__destroy(struct bpf_link *link)
{
    kernel.links -= link != NULL;
    return 0;
}

void jobs_submit(struct jobs *jobs __attribute__((unused)), struct job *job)
{
    job->run(job);
}

const struct bpf_program *sampler_anchor_program(const struct sampler *sampler __attribute__((unused)),
                                                 enum anchor_kind kind __attribute__((unused)))
{
    return NULL;
}

struct binary *binary_hold(struct binary *binary)
{
    return binary;
}

void binary_release(struct binary *binary __attribute__((unused)))
{
}

u64 binary_file_offset(const struct binary *binary __attribute__((unused)), u64 address)
{
    return address;
}

TEST(a_uprobe_that_failed_is_tried_again_and_none_is_set_twice)
{
    static struct elf_facts facts;
    facts.build.landmarks[COG_FULL_GC].address = 0x1000;
    facts.build.landmarks[COG_COMPACT_CODE].address = 0x2000;
    struct binary binary = {.vm_facts = &facts, .path = "squeak"};
    struct uprobes *uprobes = uprobes_new(NULL, NULL, &binary, NULL);
    for (kernel.room = 0; kernel.room <= 2; kernel.room++) {
        uprobes_set(uprobes, NULL);
        assert_int_equal(kernel.links, kernel.room);
    }
    int attempts = kernel.attempts;
    uprobes_set(uprobes, NULL);
    assert_int_equal(kernel.attempts, attempts);
    uprobes_free(uprobes, NULL);
    assert_int_equal(kernel.links, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_uprobe_that_failed_is_tried_again_and_none_is_set_twice)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
