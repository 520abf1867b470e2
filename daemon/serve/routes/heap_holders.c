/* What keeps a heap's objects alive: the paths to one class's instances, or all objects by dominator as a profile. */
#include "daemon/inspect/heap_holders.h"

#include "daemon/host/clock.h"
#include "daemon/record/note_list.h"
#include "daemon/serve/download.h"
#include "daemon/serve/heap_access.h"
#include "daemon/serve/json.h"
#include "daemon/serve/reply.h"
#include "daemon/serve/routes.h"
#include "profile/summary.h"

enum {
    MAX_PATHS = 1000,
    MAX_PATH_TEXT = 4 << 20, /* of all paths in a reply */
};

static int find_holders(struct heap_holders *holders, struct inspection *inspection, struct request *request,
                        const char *class_name)
{
    struct hangup hangup = request_hangup(request);
    return heap_access_open(inspection, request)
               ?: heap_holders_find(holders, inspection, request->account, class_name, heap_pause_until_hangup, &hangup,
                                    &request->error);
}

static note_list notes_on(const struct cog_holder_facts *facts)
{
    note_list notes = {0};
    if (facts->doubted.bytes)
        NOTE_ADD(&notes,
                 "%s bytes are under [changed while read]: the program changed what led to them while "
                 "the heap was read, so their holder is not known.",
                 count_format(facts->doubted.bytes).text);
    if (facts->has_only_old)
        NOTE_ADD(&notes, "The VM scavenges so often that its young objects could not be copied. They are left out, "
                         "also as holders, and what only they hold is counted as unreachable.");
    else if (facts->lacks_young && facts->unreachable.bytes)
        NOTE_ADD(&notes, "The VM allocates so fast that some references to young objects could not be followed. "
                         "What only those lead to is counted as unreachable.");
    if (facts->has_switched && facts->unreachable.bytes)
        NOTE_ADD(&notes, "The VM kept switching Processes while their stacks were copied. Some objects that only "
                         "a stack holds may be counted as unreachable.");
    if (facts->is_damaged)
        NOTE_ADD(&notes, "A part of the heap made no sense, and is left out. What only that part holds is "
                         "counted as unreachable.");
    return notes;
}

static int by_own_bytes(const void *left, const void *right)
{
    const struct cog_step *a = *(const struct cog_step *const *)left, *b = *(const struct cog_step *const *)right;
    return a->own.bytes == b->own.bytes ? (a > b) - (a < b) : a->own.bytes > b->own.bytes ? -1 : 1;
}

/* Returns the size of its text. */
static size_t add_path(cJSON *paths, const struct cog_holders *found, const struct cog_step *last)
{
    size_t size = 0;
    cJSON *path = json_append_object(paths), *steps = cJSON_AddArrayToObject(path, "steps");
    for (const struct cog_step *step = last; step; step = step->parent ? &found->steps.items[step->parent - 1] : NULL) {
        cJSON_InsertItemInArray(steps, 0, cJSON_CreateString(found->names.texts.items[step->name]));
        size += strlen(found->names.texts.items[step->name]);
    }
    json_add_count(path, "instances", last->own.instances);
    json_add_count(path, "bytes", last->own.bytes);
    return size;
}

static void add_paths(cJSON *json, const struct cog_holders *found, note_list *notes)
{
    ARRAY(const struct cog_step *) ends = {0};
    ARRAY_FOREACH (step, &found->steps) {
        if (step->own.instances)
            ARRAY_PUSH(&ends, step);
    }
    if (ends.count)
        qsort(ends.items, ends.count, ARRAY_ITEM_SIZE(&ends), by_own_bytes);
    cJSON *paths = cJSON_AddArrayToObject(json, "paths");
    struct cog_amount rest = {0};
    for (size_t i = 0, text_size = 0; i < ends.count; i++) {
        if (i < MAX_PATHS && text_size < MAX_PATH_TEXT)
            text_size += add_path(paths, found, ends.items[i]);
        else
            cog_amount_add(&rest, ends.items[i]->own);
    }
    if (rest.instances)
        NOTE_ADD(notes,
                 "There are more paths than a reply holds. The smallest are left out, with %s instances "
                 "in %s bytes. They are in the totals.",
                 count_format(rest.instances).text, count_format(rest.bytes).text);
    ARRAY_FREE(&ends);
}

int route_get_heap_paths(struct request *request, const char *class_name)
{
    AUTO_INSPECTION struct inspection inspection = {0};
    struct heap_holders holders = {0};
    int result = find_holders(&holders, &inspection, request, class_name);
    if (result == 0) {
        const struct cog_holder_facts *facts = &holders.found.facts;
        AUTO_NOTES note_list notes = notes_on(facts);
        if (!facts->live.instances && !facts->unreachable.instances)
            NOTE_ADD(&notes, "The class has no instances of its own. Those of its subclasses are not counted.");
        cJSON *json = heap_json_new(request, &inspection.vm.info, holders.time_ns, facts->live);
        json_add_count(json, "unreachable_instances", facts->unreachable.instances);
        json_add_count(json, "unreachable_bytes", facts->unreachable.bytes);
        add_paths(json, &holders.found, &notes);
        ARRAY_FOREACH (note, &notes)
            cJSON_AddItemToArray(cJSON_GetObjectItem(json, "notes"), cJSON_CreateString(*note));
        result = reply_json(request, 200, json);
    }
    heap_holders_clear(&holders);
    return result;
}

static struct profile *profile_of(const struct heap_holders *holders, const struct request *request,
                                  const struct vm_info *vm)
{
    const struct cog_holders *found = &holders->found;
    struct profile *profile = profile_new(PROFILE_RETAINED, 0);
    profile->start_ns = profile->end_ns = clock_to_unix(holders->time_ns);
    profile->host = profile_text(profile, request->service->source.host);
    uint32_t track = profile_track_id(
        profile,
        &(struct profile_track){.vm_id = vm->id, .image = vm->image, .pid = caller_shown_pid(&request->caller, vm)});
    AUTO_FREE uint32_t *stacks = xcalloc(found->steps.count + 1, sizeof *stacks);
    for (size_t i = 0; i < found->steps.count; i++) {
        const struct cog_step *step = &found->steps.items[i];
        struct profile_frame frame = {.name = found->names.texts.items[step->name], .kind = FRAME_SMALLTALK};
        stacks[i + 1] = profile_stack_id(profile, stacks[step->parent], profile_frame_id(profile, &frame));
        if (step->own.bytes)
            profile_add_sample(
                profile, &(struct profile_sample){
                             .weight = step->own.bytes, .stack = stacks[i + 1], .track = track, .cpu = PROFILE_NO_CPU});
    }
    profile_add_note(profile,
                     "Stacks are holders: each keeps alive, alone, all that lies below it. %s objects in %s "
                     "bytes are unreachable, and left out.",
                     count_format(found->facts.unreachable.instances).text,
                     count_format(found->facts.unreachable.bytes).text);
    AUTO_NOTES note_list notes = notes_on(&found->facts);
    ARRAY_FOREACH (note, &notes)
        profile_add_note(profile, "%s", *note);
    return profile;
}

int route_get_heap_retained(struct request *request)
{
    AUTO_INSPECTION struct inspection inspection = {0};
    struct heap_holders holders = {0};
    struct download download;
    int result = download_parse(&download, request, NULL) ?: find_holders(&holders, &inspection, request, NULL);
    if (result == 0)
        result = download_profile(&download, request, profile_of(&holders, request, &inspection.vm.info));
    heap_holders_clear(&holders);
    return result;
}
