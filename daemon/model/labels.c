#include "daemon/model/labels.h"

#include "profile/summary.h"

#include <fnmatch.h>

struct label {
    const char *key, *value;
};

static char *trimmed(char *text)
{
    text += strspn(text, " ");
    for (size_t length = strlen(text); length && text[length - 1] == ' '; length--)
        text[length - 1] = '\0';
    return text;
}

void labels_visit(const char *daemon_labels, const char *vm_labels, label_visitor *visit, void *context)
{
    AUTO_FREE char *list = xasprintf("%s,%s", daemon_labels, vm_labels);
    ARRAY(struct label) labels = {0};
    for (char *rest = list; rest;) {
        char *value = strsep(&rest, ",");
        const char *key = trimmed(strsep(&value, "="));
        if (!value || !*key)
            continue;
        size_t at = 0;
        while (at < labels.count && strcmp(labels.items[at].key, key) != 0)
            at++;
        if (at == labels.count)
            ARRAY_PUSH(&labels, (struct label){key, NULL});
        labels.items[at].value = trimmed(value);
    }
    ARRAY_FOREACH (label, &labels)
        visit(label->key, label->value, context);
    ARRAY_FREE(&labels);
}

/* A VM chooses its own labels, so one with the key of the profiler's notes is renamed: it could forge a note. */
static void add_to_profile(const char *key, const char *value, void *profile)
{
    profile_add_label(profile, strcmp(key, PROFILE_NOTE_KEY) == 0 ? "vm_" PROFILE_NOTE_KEY : key, value);
}

void labels_add_to_profile(const char *daemon_labels, const char *vm_labels, struct profile *profile)
{
    labels_visit(daemon_labels, vm_labels, add_to_profile, profile);
}

/* A fleet's server takes service.name for service_name too. */
static void find_service(const char *key, const char *value, void *context)
{
    char **service = context;
    if (*value &&
        (strcmp(key, SERVICE_NAME_KEY) == 0 || (!*service && fnmatch("service[![:alnum:]]name", key, 0) == 0))) {
        free(*service);
        *service = xstrdup(value);
    }
}

char *labels_service_name(const char *daemon_labels, const struct vm_info *vm)
{
    char *service = NULL;
    labels_visit(daemon_labels, vm->labels, find_service, &service);
    if (service)
        return service;
    const char *name = basename(vm->image), *ending = strrchr(name, '.');
    size_t length = ending && strcmp(ending, ".image") == 0 ? (size_t)(ending - name) : strlen(name);
    return length ? xasprintf("%.*s", (int)length, name) : xstrdup("smalltalk");
}

struct search {
    const char *wanted;
    bool found;
};

static void compare_label(const char *key, const char *value, void *context)
{
    struct search *search = context;
    size_t length = strlen(key);
    if (strncmp(search->wanted, key, length) == 0 && search->wanted[length] == '=')
        search->found = strcmp(search->wanted + length + 1, value) == 0;
}

bool labels_have(const char *daemon_labels, const char *vm_labels, const char *wanted)
{
    struct search search = {wanted, false};
    labels_visit(daemon_labels, vm_labels, compare_label, &search);
    return search.found;
}

bool labels_imply(const char *daemon_labels, const struct vm_info *vm, const char *wanted)
{
    if (strncmp(wanted, SERVICE_NAME_KEY "=", strlen(SERVICE_NAME_KEY "=")) != 0)
        return false;
    AUTO_FREE char *service = labels_service_name(daemon_labels, vm);
    return strcmp(service, wanted + strlen(SERVICE_NAME_KEY "=")) == 0;
}
