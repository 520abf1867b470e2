/* write-profile FORMAT RATE: turns lines of "WEIGHT FRAME|FRAME..." into a profile on standard output. With
 * EVENTS set, the profile has a measured marker and a counter. */
#include "tests/unit/profile/build_profile.h"
#include "util/clock.h"

static void add_events(struct profile *profile)
{
    uint64_t start_ns = profile->start_ns;
    profile_add_marker(profile, &(struct profile_marker){"[full GC]", start_ns + 100 * NS_PER_MS,
                                                         start_ns + 125 * NS_PER_MS, .kind = FRAME_GC});
    const struct profile_counter heap = {.name = "Heap", .unit = COUNTER_BYTES};
    static const uint64_t sizes[] = {1000, 5000, 2000};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        profile_add_counter_point(profile, &heap, (struct counter_point){start_ns + i * NS_PER_S, sizes[i]});
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    struct profile *profile = profile_new(PROFILE_CPU, strtoul(argv[2], NULL, 10));
    profile->start_ns = profile->end_ns = 1772334000 * NS_PER_S;
    profile->host = profile_text(profile, "<host>");
    profile_track_id(profile, &(struct profile_track){.vm_id = "a", .image = "/srv/R&D.image", .pid = 7, .tid = 7});

    if (getenv("EVENTS"))
        add_events(profile);

    AUTO_FREE char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        char *frames;
        line[strcspn(line, "\n")] = '\0';
        struct profile_sample sample = {.time_ns = profile->end_ns, .weight = strtoull(line, &frames, 10)};
        sample.stack = stack_of(profile, frames + strspn(frames, " "));
        profile_add_sample(profile, &sample);
        profile->end_ns += sample.weight * NS_PER_S / profile->rate_hz;
    }
    int result = format_write(format_by_name(argv[1], NULL), profile, &(struct format_options){0}, stdout, NULL);
    profile_free(profile);
    return result < 0;
}
