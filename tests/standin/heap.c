#include "tests/standin/heap.h"

#include <assert.h>
#include <string.h>

#include "tests/standin/globals.h"

enum {
    FORMAT_FIXED = 1,
    FORMAT_ARRAY = 2,
    FORMAT_FIXED_AND_INDEXED = 3,
    FORMAT_BYTES = 16,
    FORMAT_CODE = 24,

    /* Spur fixes the first three. */
    INDEX_FORWARDER = 8,
    INDEX_CONTEXT = 36,
    INDEX_ARRAY = 51,
    INDEX_OTHER = 60,
    INDEX_PROCESS,
    INDEX_FIRST_FREE,

    CLASS_FORMAT = 2,
    CLASS_VARIABLES = 3,
    METACLASS_THIS_CLASS = 5,
    METACLASS_SLOTS = 6,
    CLASS_NAME = 6,
    CLASS_SLOTS = 11,

    PROCESS_PRIORITY = 2,
    PROCESS_LIST = 3,
    PROCESS_NAME = 4,
    PRIORITIES = 80,
    CLASS_TABLE_SLOTS = 128,
    PERM_BYTES = 4096, /* the end of the heap, where only the variant with a memory map puts anything */

    HAS_PRIMITIVE = 1 << 16,
    CALL_PRIMITIVE_BYTECODE = 248,
};

static oop free_start, scheduler, class_page;
static unsigned next_class_index = INDEX_FIRST_FREE;

/* Old space is one segment: objects, one large free chunk, and room for a bridge. */
static void free_the_rest(void)
{
    uint64_t *chunk = (uint64_t *)free_start, overflow = 255ULL << 56;
    totalFreeOldSpace = endOfMemory - free_start;
    assert(totalFreeOldSpace / WORD_BYTES > 256);
    chunk[0] = overflow | (totalFreeOldSpace / WORD_BYTES - 2);
    chunk[1] = overflow;
}

static oop new_object(unsigned class_index, unsigned format, size_t slot_count)
{
    oop object = free_start;
    free_start += WORD_BYTES * (1 + (slot_count ? slot_count : 1));
    assert(slot_count < 255);
    free_the_rest();
    *(uint64_t *)object = class_index | (uint64_t)format << 24 | (uint64_t)slot_count << 56;
    slots_of(object)[0] = 0;
    for (size_t i = 0; format < FORMAT_BYTES && i < slot_count; i++)
        slots_of(object)[i] = nilObj;
    return object;
}

static void set_hash(oop object, uint64_t hash)
{
    *(uint64_t *)object |= hash << 32;
}

static oop new_pair(oop first, oop second)
{
    oop pair = new_object(INDEX_OTHER, FORMAT_FIXED, 2);
    slots_of(pair)[0] = first;
    slots_of(pair)[1] = second;
    return pair;
}

static oop new_text(const char *text)
{
    size_t size = strlen(text), slot_count = (size + WORD_BYTES - 1) / WORD_BYTES;
    oop object = new_object(INDEX_OTHER, FORMAT_BYTES + slot_count * WORD_BYTES - size, slot_count);
    for (size_t i = 0; i < size; i++)
        ((char *)slots_of(object))[i] = text[i];
    return object;
}

/* A class's identity hash is its index in the class table. */
static oop enter_class(oop class, unsigned index)
{
    assert(index < CLASS_TABLE_SLOTS);
    set_hash(class, index);
    return slots_of(class_page)[index] = class;
}

static oop new_class_at(const char *name, unsigned index)
{
    unsigned metaclass_index = next_class_index++;
    oop metaclass = enter_class(new_object(INDEX_OTHER, FORMAT_FIXED, METACLASS_SLOTS), metaclass_index);
    oop class = enter_class(new_object(metaclass_index, FORMAT_FIXED, CLASS_SLOTS), index);
    slots_of(class)[CLASS_FORMAT] = small_integer(0);
    slots_of(class)[CLASS_NAME] = new_text(name);
    return slots_of(metaclass)[METACLASS_THIS_CLASS] = class;
}

oop new_class(const char *name)
{
    return new_class_at(name, next_class_index++);
}

oop metaclass_of(oop class)
{
    return slots_of(class_page)[*(uint64_t *)class & 0x3FFFFF];
}

static oop new_process_class(void)
{
    static const char *const variables[] = {"nextLink", "suspendedContext", "priority", "myList", "name"};
    oop class = new_class_at("StandInProcess", INDEX_PROCESS);
    oop names = new_object(INDEX_ARRAY, FORMAT_ARRAY, PROCESS_NAME + 1);
    for (size_t i = 0; i <= PROCESS_NAME; i++)
        slots_of(names)[i] = new_text(variables[i]);
    slots_of(class)[CLASS_FORMAT] = small_integer(FORMAT_FIXED << 16 | (PROCESS_NAME + 1));
    slots_of(class)[CLASS_VARIABLES] = names;
    return class;
}

void heap_create(void *memory)
{
    static uintptr_t segment[6];
    heapBase = pastSpace = pastSpaceStart = eden = freeStart = (oop)memory;
    free_start = oldSpaceStart = segment[0] = heapBase;
    segment[1] = HEAP_BYTES - PERM_BYTES;
    endOfMemory = heapBase + segment[1] - 2 * WORD_BYTES;
    segments = (uintptr_t)segment;
    numSegments = 1;
    classNameIndex = CLASS_NAME;
    thisClassIndex = METACLASS_THIS_CLASS;
    metaclassNumSlots = METACLASS_SLOTS;
    nilObj = new_object(INDEX_OTHER, 0, 0);
    class_page = new_object(INDEX_ARRAY, FORMAT_ARRAY, CLASS_TABLE_SLOTS);
    hiddenRootsObj = new_pair(class_page, nilObj);
    new_class_at("StandInObject", INDEX_OTHER);

    oop ready_lists = new_object(INDEX_ARRAY, FORMAT_ARRAY, PRIORITIES);
    for (size_t i = 0; i < PRIORITIES; i++)
        slots_of(ready_lists)[i] = new_pair(nilObj, nilObj);
    scheduler = new_pair(ready_lists, nilObj);

    oop special_objects = new_object(INDEX_ARRAY, FORMAT_ARRAY, 60);
    slots_of(special_objects)[3] = new_pair(new_text("Processor"), scheduler);
    new_process_class(); /* not among the special objects, as in Pharo 12 */
    specialObjectsOop = special_objects;
}

static oop new_code(oop selector, oop owner, unsigned primitive)
{
    oop code = new_object(INDEX_OTHER, FORMAT_CODE, METHOD_OWNER + 2);
    slots_of(code)[METHOD_HEADER] = small_integer(METHOD_OWNER | (primitive ? HAS_PRIMITIVE : 0));
    slots_of(code)[METHOD_SELECTOR] = selector;
    slots_of(code)[METHOD_OWNER] = owner;
    slots_of(code)[METHOD_OWNER + 1] = primitive ? CALL_PRIMITIVE_BYTECODE | primitive << 8 : 0;
    return code;
}

oop new_method(oop class, const char *selector, unsigned primitive)
{
    return new_code(new_text(selector), new_pair(nilObj, class), primitive);
}

oop new_block(oop outer_method)
{
    return new_code(nilObj, outer_method, 0);
}

oop new_context(oop sender, oop code)
{
    oop context = new_object(INDEX_CONTEXT, FORMAT_FIXED_AND_INDEXED, 22);
    slots_of(context)[CONTEXT_SENDER] = sender;
    slots_of(context)[CONTEXT_PC] = small_integer((METHOD_OWNER + 1) * WORD_BYTES + 1);
    slots_of(context)[CONTEXT_PC + 1] = small_integer(0);
    slots_of(context)[CONTEXT_METHOD] = code;
    return context;
}

oop new_process(const char *name, unsigned priority)
{
    oop process = new_object(INDEX_PROCESS, FORMAT_FIXED, PROCESS_NAME + 1);
    set_hash(process, (process - heapBase) / WORD_BYTES);
    slots_of(process)[PROCESS_PRIORITY] = small_integer(priority);
    slots_of(process)[PROCESS_NAME] = new_text(name);
    return process;
}

void leak_instance(oop class)
{
    if (totalFreeOldSpace / WORD_BYTES > 512)
        new_object(*(uint64_t *)class >> 32 & 0x3FFFFF, FORMAT_FIXED, 0);
}

/* Each Process has a priority, and so a ready list, to itself. */
static void set_suspended_context(oop process, oop context)
{
    oop list = slots_of(slots_of(scheduler)[0])[(slots_of(process)[PROCESS_PRIORITY] >> 3) - 1];
    slots_of(process)[PROCESS_SUSPENDED_CONTEXT] = context;
    slots_of(process)[PROCESS_LIST] = context == nilObj ? nilObj : list;
    slots_of(list)[0] = slots_of(list)[1] = context == nilObj ? nilObj : process;
}

void switch_process(oop previous, oop context, oop next)
{
    statProcessSwitch++;
    if (previous)
        set_suspended_context(previous, context);
    slots_of(scheduler)[1] = next;
    set_suspended_context(next, nilObj);
}

void park(oop process, oop context, bool on_semaphore)
{
    slots_of(process)[PROCESS_SUSPENDED_CONTEXT] = context;
    slots_of(process)[PROCESS_LIST] = on_semaphore ? new_pair(process, process) : nilObj;
}

oop make_permanent(oop object)
{
#ifdef MEMORY_MAP
    if (!memoryMap->perm_start) {
        permSpaceFreeStart = memoryMap->perm_start = heapBase + HEAP_BYTES - PERM_BYTES;
        memoryMap->perm_end = heapBase + HEAP_BYTES;
    }
    size_t size = WORD_BYTES * (1 + (*(uint64_t *)object >> 56));
    oop copy = (oop)memcpy((void *)permSpaceFreeStart, (void *)object, size);
    permSpaceFreeStart += size;
    /* A forwarder keeps the size of what it was. */
    slots_of(object)[0] = copy;
    *(uint64_t *)object = (*(uint64_t *)object & 255ULL << 56) | INDEX_FORWARDER | 7ULL << 24;
    return copy;
#else
    return object;
#endif
}

void forward(oop object, oop to)
{
    slots_of(object)[0] = to;
    *(uint64_t *)object = INDEX_FORWARDER | 7ULL << 24 | 1ULL << 56;
}
