#include "tests/standin/program.h"

#include "tests/standin/globals.h"

enum {
    TURNS = 200000, /* some tenths of a millisecond */
    EXTERNAL_PRIMITIVE = 117,
    FRAME_HAS_CONTEXT = 1,
};

static __attribute__((noinline)) void stir(volatile uint32_t *sum)
{
    uint32_t value = *sum;
    for (uint32_t i = 0; i < TURNS; i++)
        value = value * value + i;
    *sum = value;
}

static void primitiveStandInChecksum(void)
{
    volatile uint32_t sum = 1;
    stir(&sum);
}

static void create_pages(struct stack_zone *zone)
{
    for (size_t i = 0; i < STACK_PAGE_COUNT; i++) {
        uintptr_t start = (uintptr_t)zone->memory[i];
        zone->pages[i] = (struct stack_page){
            .stack_limit = start,
            .real_stack_limit = start,
            .last_address = start,
            .base_address = start + STACK_PAGE_BYTES,
            .next = (uintptr_t)&zone->pages[(i + 1) % STACK_PAGE_COUNT],
            .previous = (uintptr_t)&zone->pages[(i + STACK_PAGE_COUNT - 1) % STACK_PAGE_COUNT],
        };
    }
    pages = (uintptr_t)zone->pages;
}

/* Gives the page a base frame that will go on at `pc`. Returns the context that it is married to. */
static oop start_page(struct stack_page *page, oop caller, const struct cog_method *cog_method, uintptr_t pc,
                      const struct trampolines *trampolines)
{
    oop context = new_context(nilObj, cog_method->method_object);
    uintptr_t *sp = (uintptr_t *)page->base_address;
    *sp = caller;
    *--sp = context;
    *--sp = nilObj; /* the receiver */
    *--sp = trampolines->base_frame_return;
    *--sp = 0; /* no caller in this page */
    page->base_fp = page->head_fp = (uintptr_t)sp;
    *--sp = (uintptr_t)cog_method | FRAME_HAS_CONTEXT;
    *--sp = context;
    *--sp = nilObj;
    *--sp = pc;
    page->head_sp = (uintptr_t)sp;
    slots_of(context)[CONTEXT_SENDER] = page->base_fp + 1;
    slots_of(context)[CONTEXT_PC] = small_integer(0);
    return context;
}

static struct cog_method *sender_of(const struct cog_method *callee, oop code, bool is_block)
{
    struct cog_method *cog_method = method_begin(code, is_block);
    emit_frame(cog_method);
    emit_send(callee);
    method_end(cog_method);
    return cog_method;
}

/* A method that sends to each callee in turn for ever, as the base frame of `page`. Returns its context. */
static oop start_loop(struct stack_page *page, oop caller, oop code, struct cog_method *const *callees,
                      const struct trampolines *trampolines)
{
    struct cog_method *cog_method = method_begin(code, false);
    emit_frame(cog_method);
    uintptr_t top = code_here();
    while (*callees)
        emit_send(*callees++);
    emit_call(trampolines->check_for_interrupts);
    uintptr_t after_check = code_here();
    emit_jump(top);
    method_end(cog_method);
    return start_page(page, caller, cog_method, after_check, trampolines);
}

/* Only a walk of the heap finds these. */
static void create_parked_processes(void)
{
    oop class = new_class("StandInSleeper"), first = new_method(class, "live", 0);
    park(make_permanent(new_process("stand-in waiter", 50)),
         new_context(new_context(nilObj, first), new_method(class, "await", 0)), true);
    park(new_process("stand-in sleeper", 20), new_context(new_context(nilObj, first), new_method(class, "rest", 0)),
         false);
    new_process("stand-in terminated", 20);
}

struct program program_create(struct stack_zone *zone, const struct trampolines *trampolines, const char *class_name)
{
    create_pages(zone);
    create_parked_processes();
    oop class = new_class(class_name), work = new_method(class, "work", 0);
    struct program program = {
        .worker = {.object = new_process("stand-in worker", 40), .page = &zone->pages[0]},
        .helper = {.object = new_process("stand-in helper", 30), .page = &zone->pages[1]},
        .older_page = &zone->pages[2],
        .first_context = new_context(nilObj, new_method(metaclass_of(class), "start", 0)),
        .block = new_block(work),
        .selector = slots_of(work)[METHOD_SELECTOR],
    };

    struct cog_method *spin = method_begin(make_permanent(new_method(class, "spin", 0)), false);
    emit_frame(spin);
    emit_busy_loop(TURNS);
    method_end(spin);

    struct cog_method *count = method_begin(new_method(metaclass_of(class), "count", 0), false);
    emit_busy_loop(TURNS);
    method_end(count);

    struct cog_method *checksum = method_begin(new_method(class, "checksum", EXTERNAL_PRIMITIVE), false);
    emit_primitive(checksum, primitiveStandInChecksum);
    method_end(checksum);

    struct cog_method *evaluate =
        sender_of(sender_of(spin, program.block, true), new_method(class, "evaluate", 0), false);

    oop caller = new_context(program.first_context, new_method(class, "run", 0));
    caller = start_loop(program.older_page, caller, new_method(class, "crossPage", 0), (struct cog_method *[]){NULL},
                        trampolines);
    program.worker.context = start_loop(program.worker.page, caller, work,
                                        (struct cog_method *[]){evaluate, count, checksum, NULL}, trampolines);
    program.helper.context = start_loop(program.helper.page, nilObj, new_method(new_class("StandInHelper"), "help", 0),
                                        (struct cog_method *[]){spin, NULL}, trampolines);
    return program;
}
