/* An ordinary program until it gets SIGHUP, when it loads the stand-in's library and becomes a VM. */
#include <dlfcn.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: stand-in-late LIBRARY [OPTION]...");
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    setlinebuf(stdout);
    puts("waiting");
    while (sigwaitinfo(&signals, NULL) < 0)
        continue;

    void *library = dlopen(argv[1], RTLD_NOW);
    int (*stand_in_main)(int, char **) = library ? dlsym(library, "stand_in_main") : NULL;
    if (!stand_in_main)
        errx(1, "%s", dlerror());
    return stand_in_main(argc - 1, argv + 1);
}
