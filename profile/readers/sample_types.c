#include "profile/readers/sample_types.h"

#include "profile/summary.h"
#include "util/clock.h"

#include <errno.h>

enum {
    MOST_LISTED_BYTES = 250,
};

static bool is_named(const struct sample_type *type, const char *name)
{
    return strcmp(type->name, name) == 0;
}

static const struct sample_type *find(const struct sample_types *all, const char *name)
{
    for (size_t i = 0; i < all->count; i++) {
        if (is_named(&all->types[i], name))
            return &all->types[i];
    }
    return NULL;
}

/* All but `chosen`, which may be NULL. To be freed. */
static char *list_others(const struct sample_types *all, const struct sample_type *chosen)
{
    struct buffer list = {0};
    for (const struct sample_type *type = all->types; type < all->types + all->count; type++) {
        if (list.size > MOST_LISTED_BYTES) {
            buffer_append_text(&list, " and more");
            break;
        }
        if (type != chosen)
            buffer_printf(&list, "%s'%.60s'%s", list.size ? ", " : "", type->name, type->has_values ? "" : " (all 0)");
    }
    return buffer_take(&list);
}

/* CPU time becomes samples where its period is known. Returns the scale. */
static double set_unit(struct profile *profile, const struct sample_type *type, double period_ns)
{
    double unit_ns = nanoseconds_in(type->unit);
    bool is_cpu = is_named(type, "cpu"), is_samples = is_named(type, "samples");
    profile->sample_type = is_samples ? "cpu" : type->name;
    if (is_cpu || is_samples || is_named(type, "wall"))
        profile->rate_hz = rate_of_period(period_ns);
    if (unit_ns > 0 && is_cpu && profile->rate_hz)
        return unit_ns * profile->rate_hz / NS_PER_S;
    if (unit_ns > 0) {
        profile->mode = PROFILE_WALL;
        profile->is_cpu_time = is_cpu;
        return unit_ns / NS_PER_US;
    }
    if (strcmp(type->unit, "bytes") == 0)
        profile->mode = is_named(type, "inuse_space") ? PROFILE_RETAINED : PROFILE_ALLOC;
    return 1;
}

static void add_note(struct profile *profile, const struct sample_types *all, const struct sample_type *type)
{
    const char *usual = profile_pprof_type(profile);
    /* A CPU profile has these two, and they say the same. */
    bool has_choice = all->count > 2 || (all->count == 2 && !(find(all, "samples") && find(all, "cpu")));
    AUTO_FREE char *others = list_others(all, type);
    if (has_choice)
        profile_add_note(profile, "The weights are the file's '%.60s', from %.60s. For --sample-type, it also has %s.",
                         type->name, type->unit, others);
    else if (!is_named(type, "samples") && !is_named(type, usual))
        profile_add_note(profile, "The weights are the file's '%.60s', from %.60s.", type->name, type->unit);
}

int sample_types_choose(const struct sample_types *all, struct reading *reading, struct type_choice *choice,
                        struct error *error)
{
    const struct sample_type *type = find(all, reading->options.sample_type ?: all->default_name);
    if (!type && reading->options.sample_type) {
        AUTO_FREE char *types = list_others(all, NULL);
        return error_set(error, -EBADMSG, "it has no sample type '%.60s', but %s", reading->options.sample_type, types);
    }
    type = type ?: &all->types[all->count - 1];
    for (size_t i = all->count; !reading->options.sample_type && !type->has_values && i-- > 0;)
        type = all->types[i].has_values ? &all->types[i] : type;
    *choice = (struct type_choice){type - all->types, set_unit(reading->profile, type, all->period_ns)};
    add_note(reading->profile, all, type);
    return 0;
}
