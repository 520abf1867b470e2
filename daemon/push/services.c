#include "daemon/push/services.h"

#include "daemon/model/labels.h"

struct candidate {
    char *name;
    uint32_t payer;
    size_t turn; /* how many of that user's services come before it */
};

static int by_payer(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return a->payer != b->payer ? (a->payer < b->payer ? -1 : 1) : strcmp(a->name, b->name);
}

static int by_turn(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return a->turn != b->turn ? (a->turn < b->turn ? -1 : 1) : by_payer(a, b);
}

void services_list(struct services *services, const struct vm_info *vms, size_t count, const char *daemon_labels)
{
    AUTO_FREE struct candidate *all = xcalloc(count, sizeof *all);
    for (size_t i = 0; i < count; i++)
        all[i] = (struct candidate){.name = labels_service_name(daemon_labels, &vms[i]), .payer = vms[i].payer};
    qsort(all, count, sizeof *all, by_payer);
    for (size_t i = 1; i < count; i++) {
        if (all[i].payer == all[i - 1].payer)
            all[i].turn = all[i - 1].turn + (strcmp(all[i].name, all[i - 1].name) != 0);
    }
    qsort(all, count, sizeof *all, by_turn);
    for (size_t i = 0; i < count; i++) {
        bool is_new = !services_have(services, all[i].name);
        if (is_new && services->names.count < SERVICES_MAX_LISTED)
            ARRAY_PUSH(&services->names, xstrdup(all[i].name));
        else
            services->has_unlisted |= is_new;
        free(all[i].name);
    }
}

bool services_have(const struct services *services, const char *name)
{
    ARRAY_FOREACH (listed, &services->names) {
        if (strcmp(*listed, name) == 0)
            return true;
    }
    return false;
}

void services_free(struct services *services)
{
    ARRAY_FOREACH (name, &services->names)
        free(*name);
    ARRAY_FREE(&services->names);
}
