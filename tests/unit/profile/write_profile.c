/* write-profile FORMAT RATE: turns lines of "WEIGHT FRAME|FRAME..." into a profile on standard output. */
#include "tests/unit/profile/build_profile.h"
#include "util/clock.h"

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    struct profile *profile = profile_new(PROFILE_CPU, strtoul(argv[2], NULL, 10));
    profile->start_ns = profile->end_ns = 1772334000 * NS_PER_S;
    profile->host = profile_text(profile, "<host>");
    profile_track_id(profile, &(struct profile_track){.vm_id = "a", .image = "/srv/R&D.image", .pid = 7, .tid = 7});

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
