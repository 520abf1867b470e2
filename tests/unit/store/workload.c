#include "tests/unit/store/workload.h"

#include "util/buffer.h"

#include <stdio.h>

enum {
    MAX_DEPTH = 400,
    MIN_DEPTH = 20,
    MAX_CALLEES = 12,
    ROOT_DEPTH = 12,
};

struct method {
    struct profile_frame frame;
    uint32_t callees[MAX_CALLEES], callee_count;
};

struct workload {
    uint64_t random;
    ARRAY(struct method) methods;
    uint32_t stack[MAX_DEPTH], depth;
    struct sample_frame frames[MAX_DEPTH + 2];
    uint32_t process, cpu;
};

static const struct profile_frame scavenge[] = {
    {.name = "[scavenge]", .kind = FRAME_GC},
    {.name = "copyAndForward", .library = "/usr/lib/squeak/squeak", .kind = FRAME_GC},
};

static uint32_t below(struct workload *workload, uint32_t limit)
{
    workload->random = workload->random * 6364136223846793005ULL + 1442695040888963407ULL;
    return (workload->random >> 32) * limit >> 32;
}

static char *make_name(struct workload *workload)
{
    static const char *const words[] = {
        "Block", "Message", "Node",     "Stream", "Collection", "Print",   "Indent",
        "Value", "Index",   "Argument", "Scope",  "Encode",     "Literal", "Method",
        "Temp",  "Jump",    "Branch",   "String", "Write",      "Symbol",  "Visitor",
    };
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
    ARRAY_FOREACH (method, &workload->methods)
        free((char *)method->frame.name);
    ARRAY_FREE(&workload->methods);
    free(workload);
}

static void move_on(struct workload *workload)
{
    uint32_t depth = MIN_DEPTH + below(workload, 30);
    while (depth < MAX_DEPTH - 10 && below(workload, 2))
        depth += 10;
    uint32_t kept = 1 + below(workload, workload->depth);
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
        .flags = below(workload, 30) ? 0 : SAMPLE_INTERPRETED,
    };
}

struct vm_info workload_vm(uint32_t pid, uint32_t uid, uint64_t started_ns)
{
    struct vm_info vm = {.pid = pid, .uid = uid, .started_ns = started_ns, .image = "/srv/shop/shop.image"};
    snprintf(vm.id, sizeof vm.id, "vm-%u", pid);
    return vm;
}
