/* Preloaded into a VM, this runs main() on a second thread. The first waits for one byte on standard input:
 *   e  it ends, as under some launchers
 *   b  it starts a child that lives in the VM's memory, as between vfork() and exec
 *   m  it starts 300 threads that sleep
 * Then it prints `done`. */
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef int main_function(int, char **, char **);

static main_function *real_main;
static int argument_count;
static char **arguments;

static void *run_main(void *unused __attribute__((unused)))
{
    exit(real_main(argument_count, arguments, environ));
}

static int sleep_for_ever(void *unused __attribute__((unused)))
{
    for (;;)
        syscall(SYS_pause);
    return 0;
}

static void *sleep_in_thread(void *unused)
{
    sleep_for_ever(unused);
    return unused;
}

static int odd_main(int argc, char **argv, char **environment __attribute__((unused)))
{
    static char child_stack[1 << 16];
    argument_count = argc;
    arguments = argv;
    pthread_t thread;
    pthread_create(&thread, NULL, run_main, NULL);
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);

    /* Pharo's VM has a clone() of its own. */
    __typeof__(clone) *start_child = dlsym(RTLD_NEXT, "__clone");
    char order = 0;
    if (read(STDIN_FILENO, &order, 1) == 1 && order == 'b')
        start_child(sleep_for_ever, child_stack + sizeof child_stack, CLONE_VM | SIGCHLD, NULL);
    for (int i = 0; order == 'm' && i < 300; i++)
        pthread_create(&thread, NULL, sleep_in_thread, NULL);
    dprintf(STDOUT_FILENO, "done\n");
    if (order == 'e')
        pthread_exit(NULL);
    return sleep_for_ever(NULL);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): this takes the place of the C library's. */
int __libc_start_main(main_function *main, int argc, char **argv, void *init, void *fini, void *at_exit, void *stack);
int __libc_start_main(main_function *main, int argc, char **argv, void *init, void *fini, void *at_exit, void *stack)
{
    __typeof__(__libc_start_main) *start = dlsym(RTLD_NEXT, "__libc_start_main");
    real_main = main;
    return start(odd_main, argc, argv, init, fini, at_exit, stack);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
