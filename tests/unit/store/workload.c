#include "tests/unit/store/workload.h"

#include "tests/unit/symbolize/given_sources.h"
#include "util/buffer.h"
#include "util/frame_names.h"

#include <stdio.h>

enum {
    MAX_DEPTH = 400,
    MIN_DEPTH = 20,
    MAX_CALLEES = 12,
    ROOT_DEPTH = 12,
    CLASS_COUNT = 200,
    MAX_BLOCKS = 3,
};

static const char *const words[] = {
    "Block",  "Message", "Node",   "Stream", "Collection", "Print",  "Indent", "Value", "Index",  "Argument", "Scope",
    "Encode", "Literal", "Method", "Temp",   "Jump",       "Branch", "String", "Write", "Symbol", "Visitor",
};

struct method {
    struct profile_frame frame;
    uint32_t callees[MAX_CALLEES], callee_count;
    struct cog_code *code;
};

struct workload {
    uint64_t random;
    ARRAY(struct method) methods;
    uint32_t stack[MAX_DEPTH], depth;
    struct sample_frame frames[MAX_DEPTH + 2];
    uint32_t process, cpu;

    struct vm_sources *sources;
    uint64_t detail_random;
    char classes[CLASS_COUNT][32];
    struct profile_frame detailed[MAX_DEPTH];
    uint32_t receivers[MAX_DEPTH]; /* an index of `classes` + 1, or 0 */
    uint32_t kept;                 /* levels that the latest sample has of the one before */
};

static const struct profile_frame scavenge[] = {
    {.name = "[scavenge]", .kind = FRAME_GC},
    {.name = "copyAndForward", .library = "/usr/lib/squeak/squeak", .kind = FRAME_GC},
};

static uint32_t draw(uint64_t *random, uint32_t limit)
{
    *random = *random * 6364136223846793005ULL + 1442695040888963407ULL;
    return (*random >> 32) * limit >> 32;
}

static uint32_t below(struct workload *workload, uint32_t limit)
{
    return draw(&workload->random, limit);
}

static char *make_name(struct workload *workload)
{
    struct buffer name = {0};
    buffer_append_text(&name, below(workload, 4) ? "" : "[] in ");
    for (uint32_t i = 0, count = 4 + below(workload, 3); i < count; i++)
        buffer_printf(&name, "%s%s", i == 2 ? ">>with" : "", words[below(workload, COUNT_OF(words))]);
    return buffer_take(&name);
}

struct workload *workload_new(uint64_t seed, uint32_t method_count)
{
    struct workload *workload = xcalloc(1, sizeof *workload);
    workload->random = seed;
    for (uint32_t i = 0; i < method_count; i++) {
        struct method method = {.frame = {.name = make_name(workload)}, .callee_count = 1};
        if (i >= ROOT_DEPTH && below(workload, 2))
            method.callee_count += below(workload, MAX_CALLEES);
        for (uint32_t c = 0; c < method.callee_count; c++)
            method.callees[c] = i < ROOT_DEPTH ? i + 1 : ROOT_DEPTH + below(workload, method_count - ROOT_DEPTH);
        ARRAY_PUSH(&workload->methods, method);
    }
    workload->depth = 1;
    return workload;
}

void workload_free(struct workload *workload)
{
    ARRAY_FOREACH (method, &workload->methods) {
        free((char *)method->frame.name);
        cog_code_release(method->code);
    }
    ARRAY_FREE(&workload->methods);
    free(workload);
}

void workload_add_details(struct workload *workload, struct vm_sources *sources)
{
    workload->sources = sources;
    for (uint32_t i = 0; i < CLASS_COUNT; i++)
        snprintf(workload->classes[i], sizeof workload->classes[i], "%s%s", words[i % COUNT_OF(words)],
                 words[i / COUNT_OF(words)]);
    ARRAY_FOREACH (method, &workload->methods)
        method->code = method->code ?: given_code(method->frame.name, 0);
}

bool workload_list(const struct cog_code *code, struct cog_listing *listing)
{
    uint64_t random = code->id;
    AUTO_BUFFER struct buffer text = {0};
    buffer_append_text(&text, code->selector);
    for (uint32_t lines = 1 + draw(&random, 20); lines > 0; lines--) {
        buffer_append_text(&text, "\n\tself");
        for (uint32_t count = 2 + draw(&random, 4); count > 0; count--)
            buffer_printf(&text, " %s", words[draw(&random, COUNT_OF(words))]);
    }
    *listing = given_listing(text.data, strncmp(code->name, BLOCK_PREFIX, strlen(BLOCK_PREFIX)) ? 0 : MAX_BLOCKS);
    return true;
}

/* 0 more often than 1, and so on. */
static uint32_t draw_skewed(uint64_t *random, uint32_t limit)
{
    uint32_t rank = 0;
    while (rank + 1 < limit && draw(random, 3) == 0)
        rank++;
    return rank;
}

/* A third of the methods are inherited. Most of those get their caller's receiver, or else one of a few. */
static uint32_t choose_receiver(struct workload *workload, uint32_t level)
{
    uint32_t method = workload->stack[level], callers = level ? workload->receivers[level - 1] : 0;
    if (method % 3)
        return 0;
    if (callers && method % 4)
        return callers;
    return 1 + (method + draw_skewed(&workload->detail_random, 1 + method % 5)) % CLASS_COUNT;
}

static void add_details(struct workload *workload)
{
    for (uint32_t level = 0; level < workload->depth; level++) {
        const struct method *method = &workload->methods.items[workload->stack[level]];
        struct profile_frame *frame = &workload->detailed[level];
        if (level >= workload->kept || !frame->name) {
            *frame = method->frame;
            uint32_t receiver = workload->receivers[level] = choose_receiver(workload, level);
            frame->receiver_class = receiver ? workload->classes[receiver - 1] : NULL;
            if (frame->name[0] == '[')
                frame->block = 1 + (level ? workload->stack[level - 1] % MAX_BLOCKS : 0);
        }
        frame->bytecode_pc = level + 1 == workload->depth ? 10 + 7 * draw_skewed(&workload->detail_random, 20) : 0;
        frame->method = frame->block || frame->bytecode_pc ? method->code->id : 0;
        workload->frames[level].frame = frame;
        workload->frames[level].code = frame->method ? method->code : NULL;
        workload->frames[level].receiver_number = workload->receivers[level];
    }
}

static void move_on(struct workload *workload)
{
    uint32_t depth = MIN_DEPTH + below(workload, 30);
    while (depth < MAX_DEPTH - 10 && below(workload, 2))
        depth += 10;
    uint32_t kept = workload->kept = 1 + below(workload, workload->depth);
    for (uint32_t level = kept; level < depth; level++) {
        const struct method *caller = &workload->methods.items[workload->stack[level - 1]];
        uint32_t rank = 0;
        while (rank + 1 < caller->callee_count && below(workload, 3) == 0)
            rank++;
        workload->stack[level] = caller->callees[rank];
    }
    workload->depth = depth;
    if (below(workload, 50) == 0)
        workload->process = below(workload, 3);
    if (below(workload, 200) == 0)
        workload->cpu = below(workload, 4);
}

struct sample workload_sample(struct workload *workload, const struct vm_info *vm, uint64_t time_ns)
{
    static const char *const processes[] = {"worker", "Morphic UI", NULL};
    move_on(workload);
    uint32_t count = 0;
    for (; count < workload->depth; count++) {
        uint32_t method = workload->stack[count];
        workload->frames[count] =
            (struct sample_frame){.serial = method, .frame = &workload->methods.items[method].frame};
    }
    if (workload->sources)
        add_details(workload);
    if (below(workload, 20) == 0) {
        for (size_t i = 0; i < COUNT_OF(scavenge); i++)
            workload->frames[count++] = (struct sample_frame){.serial = UINT64_MAX - i, .frame = &scavenge[i]};
    }
    return (struct sample){
        .vm = vm,
        .frames = workload->frames,
        .frame_count = count,
        .time_ns = time_ns,
        .weight = 1,
        .track = {.vm_id = vm->id,
                  .image = vm->image,
                  .thread_name = "squeak",
                  .process_name = processes[workload->process],
                  .pid = vm->pid,
                  .tid = vm->pid,
                  .process_id = 1000 + workload->process,
                  .priority = 40 + workload->process},
        .cpu = workload->cpu,
        .sources = workload->sources,
        .flags = below(workload, 30) ? 0 : SAMPLE_INTERPRETED,
    };
}

struct vm_info workload_vm(uint32_t pid, uint32_t uid, uint64_t started_ns)
{
    struct vm_info vm = {.pid = pid, .uid = uid, .started_ns = started_ns, .image = "/srv/shop/shop.image"};
    snprintf(vm.id, sizeof vm.id, "vm-%u", pid);
    return vm;
}
