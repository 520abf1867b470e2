#include "tests/unit/graph/made_heap.h"

/* Offsets in the memory. */
enum {
    START = 0x100000,
    SEGMENTS = 0x1000,
    REMEMBERED = 0x2000,
    STACK = 0x3000,
    PAGE_BYTES = 0x1000,
    PAST = 0x5000,
    EDEN = 0x6000,
    OLD = 0x8000,
    PERM = 0x400000,
    SIZE = 0x401000,
};

enum {
    CLASS_INDEX_PAGE = 16,
    SPECIAL_SLOTS = 20,
    CLASS_VARIABLES = 3,
    CLASS_NAME = 6,
    CLASS_SLOTS = 8,
    MAX_GLOBALS = 16,
};

struct made_heap made;
static u64 words[SIZE / WORD], class_page, bindings, binding_count, old_end;

u64 *made_word(u64 address)
{
    return &words[(address - START) / WORD];
}

static bool read_made(struct cog_memory *memory __attribute__((unused)), void *to, size_t size, u64 address)
{
    if (made.on_read)
        made.on_read(address, size);
    if (address < START || size > SIZE || address - START > SIZE - size)
        return false;
    memcpy(to, (const u8 *)words + (address - START), size);
    return true;
}

static bool may_go_on(struct cog_reader *reader __attribute__((unused)), bool should_pause __attribute__((unused)))
{
    return made.steps_left-- > 0;
}

static u64 elapsed_ns(struct cog_reader *reader __attribute__((unused)))
{
    return made.globals[COG_FULL_GCS];
}

static u64 new_object(enum cog_space space, u32 class_index, u64 format, u64 slots)
{
    u64 *end = space == COG_OLD_SPACE    ? &old_end
               : space == COG_PAST_SPACE ? &made.globals[COG_PAST_END]
               : space == COG_EDEN       ? &made.globals[COG_EDEN_END]
                                         : &made.globals[COG_PERM_END];
    u64 oop = *end + (slots >= OVERFLOW_SLOTS) * WORD, header_count = slots < OVERFLOW_SLOTS ? slots : OVERFLOW_SLOTS;
    *made_word(*end) = header_count << 56 | slots;
    *made_word(oop) = header_count << 56 | format << 24 | class_index;
    for (u64 i = 0; format <= FORMAT_LAST_POINTERS && i < slots; i++)
        *made_word(slot_address(oop, i)) = made.nil;
    *end = slot_address(oop, slots ?: 1);
    *made_word(START + SEGMENTS + WORD) = old_end + 2 * WORD - (START + OLD);
    return oop;
}

u64 made_object(enum cog_space space, u32 class_index, u64 slots)
{
    u64 format = class_index == MADE_ARRAY            ? FORMAT_INDEXED
                 : class_index == MADE_BYTES          ? FORMAT_BYTES
                 : class_index == CLASS_INDEX_CONTEXT ? FORMAT_FIXED_AND_INDEXED
                                                      : 1;
    return new_object(space, class_index, format, slots);
}

void made_store(u64 object, u64 slot, u64 value)
{
    *made_word(slot_address(object, slot)) = value;
    if (object >= START + OLD && is_pointer(value) && value < START + OLD)
        *made_word(START + REMEMBERED + made.globals[COG_REMEMBERED_COUNT]++ * WORD) = object;
}

static u64 new_pair(enum cog_space space, u32 class_index, u64 first, u64 second)
{
    u64 pair = new_object(space, class_index, 1, 2);
    made_store(pair, 0, first);
    made_store(pair, 1, second);
    return pair;
}

u64 made_node(enum cog_space space, u64 left, u64 right)
{
    return new_pair(space, MADE_NODE, left, right);
}

static u64 new_text(const char *text)
{
    size_t size = strlen(text), slots = (size + WORD - 1) / WORD;
    u64 oop = new_object(COG_OLD_SPACE, MADE_BYTES, FORMAT_BYTES + slots * WORD - size, slots);
    memcpy(made_word(oop + WORD), text, size);
    return oop;
}

void made_global(const char *name, u64 value)
{
    made_store(bindings, binding_count++, new_pair(COG_OLD_SPACE, MADE_OTHER, new_text(name), value));
}

static u64 new_class(u32 index, const char *name, u64 instance_size)
{
    u64 class = new_object(COG_OLD_SPACE, MADE_OTHER, 1, CLASS_SLOTS);
    made_store(class, CLASS_FORMAT, instance_size << 3 | 1);
    made_store(class, CLASS_NAME, new_text(name));
    *made_word(slot_address(class_page, index)) = class;
    return class;
}

u64 made_class(u32 index, const char *name, const char *const *variables)
{
    u64 count = 0;
    while (variables[count])
        count++;
    u64 class = new_class(index, name, count), names = made_object(COG_OLD_SPACE, MADE_ARRAY, count);
    for (u64 i = 0; i < count; i++)
        made_store(names, i, new_text(variables[i]));
    made_store(class, CLASS_VARIABLES, names);
    return class;
}

static u64 new_code(u64 selector, u64 owner)
{
    u64 code = new_object(COG_OLD_SPACE, MADE_OTHER, FORMAT_COMPILED_CODE, 4);
    made_store(code, 0, 2 << 3 | 1);
    made_store(code, 1, selector);
    made_store(code, 2, owner);
    return code;
}

u64 made_method(u64 class, const char *selector)
{
    return new_code(new_text(selector), new_pair(COG_OLD_SPACE, MADE_OTHER, made.nil, class));
}

u64 made_block(u64 method)
{
    return new_code(made.nil, method);
}

u64 made_process(enum cog_space space, const char *name)
{
    u64 process = made_object(space, MADE_PROCESS, MADE_PROCESS_NAME + 1);
    made_store(process, MADE_PROCESS_NAME, new_text(name));
    return process;
}

/* Two frames of the interpreter, without arguments, and each with one temporary. */
static void add_frames(u64 class)
{
    u64 base = START + STACK + PAGE_BYTES - WORD, outer = base - 4 * WORD, inner = outer - 9 * WORD;
    u64 outer_method = made_method(class, "run"), record = START + STACK + PAGE_BYTES;
    for (u64 at = inner - 6 * WORD; at <= base; at += WORD)
        *made_word(at) = made.nil;
    *made_word(outer) = 0;
    *made_word(outer + FRAME_METHOD) = outer_method;
    *made_word(inner) = outer;
    *made_word(inner + FRAME_CALLER_PC) = slot_address(outer_method, 3);
    *made_word(inner + FRAME_METHOD) = made_method(class, "rest");
    *made_word(outer - 3 * WORD) = *made_word(inner - 3 * WORD) = 1;
    made.temporary = made_word(outer - 6 * WORD);
    *(struct stack_page *)made_word(record) = (struct stack_page){.base_fp = outer, .base_address = base};
    made.globals[COG_STACK_ZONE_START] = START + STACK;
    made.globals[COG_STACK_PAGE] = made.globals[COG_PAGES] = made.globals[COG_FIRST_PAGE_END] = record;
    made.globals[COG_FRAME_POINTER] = inner;
    made.globals[COG_STACK_POINTER] = inner - 6 * WORD;
}

static void add_image(void)
{
    u64 *globals = made.globals;
    made.nil = globals[COG_NIL] = new_object(COG_OLD_SPACE, MADE_OTHER, 0, 0);
    for (int boolean = 0; boolean < 2; boolean++)
        new_object(COG_OLD_SPACE, MADE_OTHER, 0, 0);
    class_page = new_object(COG_OLD_SPACE, CLASS_INDEX_PAGE, 2, MADE_CLASS_LIMIT);
    globals[COG_HIDDEN_ROOTS] = new_pair(COG_OLD_SPACE, CLASS_INDEX_PAGE, class_page, made.nil);
    new_class(CLASS_INDEX_CONTEXT, "Context", 6);
    new_class(MADE_ARRAY, "Array", 0);
    new_class(MADE_LEAF, "Leaf", 0);
    new_class(MADE_BYTES, "Bytes", 0);
    new_class(MADE_OTHER, "Other", 2);
    new_class(MADE_PROCESS, "Process", MADE_PROCESS_NAME + 1);
    add_frames(made_class(MADE_NODE, "Node", (const char *[]){"left", "right", NULL}));

    u64 process = made_process(COG_OLD_SPACE, "main");
    u64 special = globals[COG_SPECIAL_OBJECTS] = made_object(COG_OLD_SPACE, MADE_ARRAY, SPECIAL_SLOTS);
    u64 scheduler = new_pair(COG_OLD_SPACE, MADE_OTHER, made.nil, process);
    made_store(special, SPECIAL_SCHEDULER, new_pair(COG_OLD_SPACE, MADE_OTHER, made.nil, scheduler));
    bindings = made_object(COG_OLD_SPACE, MADE_ARRAY, MAX_GLOBALS);
    made_store(special, SPECIAL_SMALLTALK, new_pair(COG_OLD_SPACE, MADE_OTHER, made.nil, bindings));
}

void made_heap_create(void)
{
    static struct cog_build build;
    static struct cog_memory memory = {read_made};
    build.version = cog_version_find(1 << COG_COMPILER);
    for (int global = 0; global < COG_GLOBAL_COUNT; global++)
        build.globals[global] = (struct cog_location){.address = START + global * WORD, .size = WORD};
    memset(words, 0, old_end ? old_end - START : 0);
    memset(words + PERM / WORD, 0, SIZE - PERM);
    made = (struct made_heap){{{&build, 0, &memory}, may_go_on, false}, words, .steps_left = 100000, .start = START};
    binding_count = 0;
    u64 *globals = made.globals;
    globals[COG_CODE_BASE] = globals[COG_METHOD_ZONE_BASE] = globals[COG_CODE_LIMIT] = START + PAST;
    globals[COG_NEW_SPACE_START] = globals[COG_PAST_START] = globals[COG_PAST_END] = START + PAST;
    globals[COG_EDEN_START] = globals[COG_EDEN_END] = START + EDEN;
    globals[COG_OLD_SPACE_START] = *made_word(START + SEGMENTS) = old_end = START + OLD;
    globals[COG_PERM_START] = globals[COG_PERM_END] = START + PERM;
    globals[COG_SEGMENTS] = START + SEGMENTS;
    globals[COG_SEGMENT_COUNT] = 1;
    globals[COG_REMEMBERED_SET] = START + REMEMBERED;
    globals[COG_CLASS_NAME_INDEX] = CLASS_NAME;
    globals[COG_THIS_CLASS_INDEX] = CLASS_NAME - 1;
    globals[COG_METACLASS_SLOTS] = CLASS_NAME;
    add_image();
}

struct cog_holders made_ask(const char *class_name)
{
    struct cog_holders holders;
    u64 spare_ns = made.has_time_to_spare ? UINT64_MAX : 0;
    cog_holders_find(&holders, &made.reader,
                     &(struct cog_question){class_name, MADE_PROCESS_NAME, elapsed_ns, spare_ns});
    return holders;
}
