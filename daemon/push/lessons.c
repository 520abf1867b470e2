#include "daemon/push/lessons.h"

#include "daemon/push/parts.h"

#include <stdio.h>

/* Also forgets the lessons that are over. */
static struct lesson *find(struct lessons *lessons, const char *vm_id, uint64_t now_ns)
{
    for (size_t i = lessons->all.count; i-- > 0;) {
        if (lessons->all.items[i].until_ns <= now_ns)
            ARRAY_REMOVE(&lessons->all, i);
        else if (strcmp(lessons->all.items[i].vm_id, vm_id) == 0)
            return &lessons->all.items[i];
    }
    return NULL;
}

struct lesson lessons_find(struct lessons *lessons, const char *vm_id, uint64_t now_ns)
{
    struct lesson usual = {.max_stacks = PART_MAX_STACKS}, *known = find(lessons, vm_id, now_ns);
    snprintf(usual.vm_id, sizeof usual.vm_id, "%s", vm_id);
    return known ? *known : usual;
}

void lessons_keep(struct lessons *lessons, const struct lesson *lesson, uint64_t now_ns)
{
    struct lesson kept = *lesson, *known = find(lessons, lesson->vm_id, now_ns);
    kept.until_ns = now_ns + LESSON_NS;
    if (known)
        *known = kept;
    else
        ARRAY_PUSH(&lessons->all, kept);
}

void lessons_free(struct lessons *lessons)
{
    ARRAY_FREE(&lessons->all);
}
