/* Times each format on generated profiles of two sizes, written to a sink that only counts. It prints CPU time. */
#include "profile/format.h"
#include "util/clock.h"

enum {
    RATE_HZ = 997,
    NAMES = 5000,
    DISTINCT_STACKS = 20000,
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

static double seconds_to_write(const struct format *format, const struct profile *profile, size_t *size)
{
    *size = 0;
    FILE *out = fopencookie(size, "w", (cookie_io_functions_t){.write = count_bytes});
    uint64_t start_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    format_write(format, profile, &(struct format_options){0}, out, NULL);
    fclose(out);
    return (double)(clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns) / NS_PER_S;
}

int main(void)
{
    static const uint32_t depths[] = {40, 1100};
    printf("%-12s %6s %12s %12s %14s\n", "format", "depth", "1M samples", "size", "2M against 1M");
    for (size_t d = 0; d < COUNT_OF(depths); d++) {
        struct profile *million = generate(1000000, depths[d]), *twice = generate(2000000, depths[d]);
        for (size_t i = 0; i < format_count; i++) {
            size_t size;
            double twice_s = seconds_to_write(&formats[i], twice, &size);
            double million_s = seconds_to_write(&formats[i], million, &size);
            printf("%-12s %6u %10.2f s %9.0f MB %13.1fx\n", formats[i].name, depths[d], million_s, (double)size / 1e6,
                   twice_s / million_s);
        }
        profile_free(million);
        profile_free(twice);
    }
    return 0;
}
