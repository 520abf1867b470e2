#include "daemon/push/label_set.h"

#include "daemon/model/labels.h"

#include <ctype.h>

enum {
    MAX_KEY_LENGTH = 200,
};

void label_set_add(struct label_set *set, const char *name, const char *value)
{
    ARRAY_FOREACH (label, &set->all) {
        if (strcmp(label->name, name) == 0)
            return;
    }
    if (*value)
        ARRAY_PUSH(&set->all, (struct named_value){xstrdup(name), xstrdup(value)});
}

struct chosen {
    struct label_set *set;
    const char *reserved;
    size_t limit;
};

static bool is_among(const char *word, const char *words)
{
    AUTO_FREE char *spaced_word = xasprintf(" %s ", word), *spaced_words = xasprintf(" %s ", words);
    return strstr(spaced_words, spaced_word) != NULL;
}

static void add_chosen(const char *key, const char *value, void *context)
{
    const struct chosen *chosen = context;
    AUTO_FREE char *plain = xasprintf("%.*s", MAX_KEY_LENGTH, key);
    for (char *at = plain; *at; at++) {
        if (!isalnum((unsigned char)*at))
            *at = '_';
    }
    bool needs_prefix = !chosen->reserved || !isalpha((unsigned char)*plain) || is_among(plain, chosen->reserved);
    AUTO_FREE char *name = xasprintf("%s%s", needs_prefix ? "label_" : "", plain);
    if (chosen->set->all.count < chosen->limit)
        label_set_add(chosen->set, name, value);
}

void label_set_add_chosen(struct label_set *set, const char *daemon_labels, const char *vm_labels, const char *reserved,
                          size_t limit)
{
    labels_visit(daemon_labels, vm_labels, add_chosen, &(struct chosen){set, reserved, limit});
}

void label_set_free(struct label_set *set)
{
    ARRAY_FOREACH (label, &set->all) {
        free(label->name);
        free(label->value);
    }
    ARRAY_FREE(&set->all);
}
