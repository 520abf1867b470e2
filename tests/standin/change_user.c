/* Preloaded into a VM, this lets a test change whose process it is. Each line of standard input is `user UID`,
 * `effective UID` or `dumpable 0|1`, and is answered with `changed N`. `run FD` runs another program instead, and has
 * the kernel close that descriptor on the way. */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static int change(const char *order)
{
    unsigned long value = strtoul(order + strcspn(order, " "), NULL, 10);
    if (order[0] == 'r')
        return fcntl((int)value, F_SETFD, FD_CLOEXEC) || execl("/bin/true", "true", NULL);
    return order[0] == 'u' ? setuid(value) : order[0] == 'e' ? seteuid(value) : prctl(PR_SET_DUMPABLE, value);
}

static void *obey_orders(void *unused)
{
    char order[64] = "";
    /* Not through stdio, whose lock on standard input would hold up the VM. */
    for (int count = 1; read(STDIN_FILENO, memset(order, 0, sizeof order), sizeof order - 1) > 0; count++) {
        if (change(order) != 0)
            err(1, "%s", order);
        dprintf(STDOUT_FILENO, "changed %d\n", count);
    }
    return unused;
}

/* The thread takes none of the VM's signals. */
__attribute__((constructor)) static void start(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    pthread_create(&thread, NULL, obey_orders, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
