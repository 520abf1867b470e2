#include "daemon/sample/copy_check.h"

#include "util/memory.h"

#include <string.h>

enum {
    X86_CALL = 0xe8,
    X86_JUMP = 0xe9,
    BRANCH_BYTES = 5,
    MAX_FUNCTION_BYTES = 2048,
    MAX_FUNCTIONS = 16,
};

/* What lies between the helper and the lock. The compiler may have inlined any of these. */
static const char *const on_the_way[] = {
    "bpf_probe_read_user", "bpf_probe_read_user_common", "copy_from_user_nofault",
    "__check_object_size", "check_heap_object",
};

struct search {
    const struct kernel_code *code;
    u64 starts[MAX_FUNCTIONS];
    size_t count;
    bool sees_fix, sees_lock;
};

struct name {
    char text[KERNEL_NAME_SIZE];
};

/* A call may go to the padding before a function, which has the function's name after a prefix. */
static struct name name_at(const struct kernel_code *code, u64 address)
{
    static const char padding[] = "__pfx_";
    struct name name = {""};
    code->name(code->context, address, name.text);
    if (strncmp(name.text, padding, strlen(padding)) == 0)
        memmove(name.text, name.text + strlen(padding), sizeof name.text - strlen(padding));
    return name;
}

/* The compiler names the parts of a function that it has split `NAME.part.0`, `NAME.cold` and so on. */
static bool is_part_of(const struct name *name, const char *function)
{
    size_t length = strcspn(name->text, ".");
    return length == strlen(function) && memcmp(name->text, function, length) == 0;
}

static void note_callee(struct search *search, u64 address, const struct name *name)
{
    search->sees_fix |= is_part_of(name, "nmi_uaccess_okay");
    search->sees_lock |= is_part_of(name, "find_vmap_area");
    for (size_t i = 0; i < search->count; i++) {
        if (strcmp(name_at(search->code, search->starts[i]).text, name->text) == 0)
            return;
    }
    for (size_t i = 0; i < COUNT_OF(on_the_way) && search->count < MAX_FUNCTIONS; i++) {
        if (is_part_of(name, on_the_way[i]))
            search->starts[search->count++] = address;
    }
}

/* Nothing is disassembled: bytes that only look like a branch are most unlikely to lead into one of a few functions. */
static void scan_function(struct search *search, u64 start)
{
    const struct kernel_code *code = search->code;
    struct name own = name_at(code, start);
    u8 bytes[MAX_FUNCTION_BYTES];
    size_t size = code->read(code->context, start, bytes, sizeof bytes);
    for (size_t i = 0; i + BRANCH_BYTES <= size; i++) {
        if (bytes[i] != X86_CALL && bytes[i] != X86_JUMP)
            continue;
        if (strcmp(name_at(code, start + i).text, own.text) != 0)
            return;
        s32 distance;
        memcpy(&distance, bytes + i + 1, sizeof distance);
        u64 target = start + i + BRANCH_BYTES + (u64)(s64)distance;
        struct name callee = name_at(code, target);
        note_callee(search, target, &callee);
    }
}

enum copy_verdict copy_check(const struct kernel_code *code, u64 start)
{
    struct search search = {code, {start}, 1, false, false};
    for (size_t i = 0; i < search.count; i++)
        scan_function(&search, search.starts[i]);
    return search.sees_fix ? COPY_IS_FIXED : search.sees_lock ? COPY_TAKES_LOCK : COPY_UNKNOWN;
}
