/* Times each format on generated profiles of two sizes, written to a sink that only counts. It prints CPU time. */
#include "profile/format.h"
#include "util/clock.h"

#include <err.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum {
    RATE_HZ = 997,
    NAMES = 5000,
    DISTINCT_STACKS = 20000,
    USUAL_DEPTH = 45,
    VARYING_FRAMES = 8,
};

static uint32_t random_below(uint32_t limit)
{
    static uint64_t seed = 1;
    seed = seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (seed >> 33) % limit;
}

static uint32_t call(struct profile *profile, uint32_t stack, uint32_t number)
{
    AUTO_FREE char *name = xasprintf("SomeClass%u>>selector:with%u:", number % 300, number);
    return profile_stack_id(profile, stack, profile_frame_id(profile, &(struct profile_frame){.name = name}));
}

/* Each sample draws anew from stacks that differ in their innermost frames, and times are slightly out of order. */
static struct profile *generate(uint32_t sample_count, uint32_t depth)
{
    struct profile *profile = profile_new(PROFILE_CPU, RATE_HZ);
    uint32_t trunk = PROFILE_EMPTY_STACK;
    for (uint32_t i = 0; i < depth - VARYING_FRAMES; i++)
        trunk = call(profile, trunk, random_below(NAMES));
    AUTO_FREE uint32_t *stacks = xcalloc(DISTINCT_STACKS, sizeof *stacks);
    for (uint32_t i = 0; i < DISTINCT_STACKS; i++) {
        stacks[i] = trunk;
        for (uint32_t level = 0; level < VARYING_FRAMES; level++)
            stacks[i] = call(profile, stacks[i], (stacks[i] * 7 + random_below(4)) % NAMES);
    }
    for (uint64_t i = 0; i < sample_count; i++) {
        uint64_t time_ns = 1772334000 * NS_PER_S + (i + random_below(3)) * NS_PER_S / RATE_HZ;
        profile_add_sample(profile,
                           &(struct profile_sample){time_ns, 1, .stack = stacks[random_below(DISTINCT_STACKS)]});
    }
    return profile;
}

static ssize_t count_bytes(void *total, const char *bytes __attribute__((unused)), size_t size)
{
    *(size_t *)total += size;
    return (ssize_t)size;
}

struct cost {
    double seconds, output_mb, memory_mib;
};

static double peak_mib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (double)usage.ru_maxrss / 1024;
}

/* In a child, so that each format's peak memory is its own. */
static struct cost cost_to_write(const struct format *format, const struct profile *profile)
{
    struct cost *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = shared == MAP_FAILED ? -1 : fork();
    if (child == 0) {
        size_t size = 0;
        FILE *out = fopencookie(&size, "w", (cookie_io_functions_t){.write = count_bytes});
        double before_mib = peak_mib();
        uint64_t start_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
        int status = format_write(format, profile, &(struct format_options){0}, out, NULL);
        fclose(out);
        *shared = (struct cost){(double)(clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns) / NS_PER_S, (double)size / 1e6,
                                peak_mib() - before_mib};
        _exit(status < 0);
    }
    int status = -1;
    if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0)
        errx(1, "could not write %s", format->name);
    struct cost cost = *shared;
    munmap(shared, sizeof *shared);
    return cost;
}

int main(int argc, char **argv)
{
    uint32_t depth = argc > 1 ? strtoul(argv[1], NULL, 10) : USUAL_DEPTH;
    if (argc > 2 || depth < VARYING_FRAMES)
        errx(2, "usage: bench-export [DEPTH], with a depth of at least %d", VARYING_FRAMES);
    struct profile *million = generate(1000000, depth), *ten_million = generate(10000000, depth);
    puts("| Format | Seconds | MB written | Extra MiB | Ten times the samples: time | Extra MiB |\n"
         "| --- | --- | --- | --- | --- | --- |");
    for (size_t i = 0; i < format_count; i++) {
        struct cost small = cost_to_write(&formats[i], million), large = cost_to_write(&formats[i], ten_million);
        printf("| `%s` | %.2f | %.1f | %.0f | %.1f times | %.0f |\n", formats[i].name, small.seconds, small.output_mb,
               small.memory_mib, large.seconds / small.seconds, large.memory_mib);
    }
    profile_free(million);
    profile_free(ten_million);
    return 0;
}
