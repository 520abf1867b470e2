#include "tests/standin/vm.h"

#include <err.h>
#include <getopt.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "tests/standin/damage.h"
#include "tests/standin/globals.h"

static const char USAGE[] = "st-spy's stand-in for a Cog VM. It prints `ready` once it runs.\n"
                            "Usage: stand-in [OPTION]... [-- COMMAND...]\n"
                            "  --seconds N    quit after that long (default: 600)\n"
                            "  --status N     the exit status then\n"
                            "  --class NAME   instead of StandIn\n"
                            "  --image PATH   the image that it claims to run\n"
                            "  --nap MS       sleep after each turn of a Process\n"
                            "  --damage KIND  cyclic, random, random-globals, unmapped or collecting\n"
                            "  --leak         make a StandInLeak after each turn\n"
                            "  --code-last    put the code zone above the heap, where no VM has it\n"
                            "  --share-memory start a child that shares its memory, and so keeps that alive\n"
                            "On SIGUSR1 it forks, and the child prints `child PID`. On SIGUSR2 it execs COMMAND.\n";

static struct {
    double seconds;
    int status;
    unsigned nap_ms;
    bool has_code_last, shares_memory, leaks;
    const char *class_name, *image;
    damage_function *damage;
    char **command;
} options = {.seconds = 600, .class_name = "StandIn", .image = "/StandIn.image"};

static struct program program;
static struct trampolines trampolines;
static const struct process *active;
static oop leaked_class;
static double deadline;
static volatile sig_atomic_t pending_signal;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void activate(const struct process *process)
{
    active = process;
    stackPage = (uintptr_t)process->page;
    stackPointer = process->page->head_sp;
    framePointer = process->page->head_fp;
}

static void note_signal(int number)
{
    pending_signal = number;
}

static void obey_signal(void)
{
    int number = pending_signal;
    pending_signal = 0;
    if (number == SIGUSR1 && fork() == 0)
        printf("child %d\n", getpid());
    if (number == SIGUSR2 && options.command[0]) {
        execvp(options.command[0], options.command);
        err(1, "cannot run %s", options.command[0]);
    }
}

/* The generated code calls this on the C stack, and goes on in whichever frame it leaves in the globals. */
static void ceCheckForInterrupts(void)
{
    if (now() >= deadline)
        exit(options.status);
    if (pending_signal)
        obey_signal();
    if (options.nap_ms)
        usleep(options.nap_ms * 1000);
    if (options.leaks)
        leak_instance(leaked_class);

    const struct process *next = active == &program.worker ? &program.helper : &program.worker;
    if (!options.damage)
        switch_process(active->object, active->context, next->object);
    activate(next);
    if (options.damage)
        options.damage(&program);
}

/* There are no bytecodes to run, so this goes straight to machine code. */
__attribute__((noinline)) void interpret(void)
{
    switch_process(program.helper.object, program.helper.context, program.worker.object);
    activate(&program.worker);
#ifdef MEMORY_MAP
    if (setjmp(reenterInterpreter))
        abort();
#endif
    puts("ready");
    trampolines.enter(&framePointer);
}

static void parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"seconds", required_argument, NULL, 's'}, {"status", required_argument, NULL, 'x'},
        {"class", required_argument, NULL, 'c'},   {"image", required_argument, NULL, 'i'},
        {"nap", required_argument, NULL, 'n'},     {"damage", required_argument, NULL, 'd'},
        {"code-last", no_argument, NULL, 'l'},     {"share-memory", no_argument, NULL, 'm'},
        {"leak", no_argument, NULL, 'k'},          {0},
    };
    for (int option; (option = getopt_long(argc, argv, "+", known, NULL)) != -1;) {
        if (option == 's')
            options.seconds = atof(optarg);
        else if (option == 'x')
            options.status = atoi(optarg);
        else if (option == 'c')
            options.class_name = optarg;
        else if (option == 'i')
            options.image = optarg;
        else if (option == 'n')
            options.nap_ms = atoi(optarg);
        else if (option == 'l')
            options.has_code_last = true;
        else if (option == 'k')
            options.leaks = true;
        else if (option == 'm')
            options.shares_memory = true;
        else if (option != 'd' || !(options.damage = damage_by_name(optarg)))
            errx(2, "%s", USAGE);
    }
    options.command = argv + optind;
}

static int hold_memory(void *unused __attribute__((unused)))
{
    return (int)sleep((unsigned)options.seconds);
}

int stand_in_main(int argc, char **argv)
{
    parse_options(argc, argv);
    setlinebuf(stdout);
    signal(SIGUSR1, note_signal);
    signal(SIGUSR2, note_signal);
    deadline = now() + options.seconds;
    snprintf(imageName, sizeof imageName, "%s", options.image);

    static _Alignas(16) char child_stack[64 * 1024];
    if (options.shares_memory && clone(hold_memory, child_stack + sizeof child_stack, CLONE_VM | SIGCHLD, NULL) < 0)
        err(1, "cannot start a child");

    char *memory = mmap(NULL, CODE_BYTES + HEAP_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *code = options.has_code_last ? memory + HEAP_BYTES : memory;
    if (memory == MAP_FAILED || mprotect(code, CODE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC) < 0)
        err(1, "cannot map memory for generated code");
    heap_create(options.has_code_last ? memory : memory + CODE_BYTES);
    trampolines = code_create(code, ceCheckForInterrupts);

#ifdef MEMORY_MAP
    static struct stack_zone zone;
#else
    /* As in Cog, the stack pages lie on the C stack, above the frames of the run-time. */
    struct stack_zone zone = {0};
#endif
    program = program_create(&zone, &trampolines, options.class_name);
    leaked_class = options.leaks ? new_class("StandInLeak") : 0;
    interpret();
    abort();
}
