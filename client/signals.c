#include "client/signals.h"

#include "util/memory.h"

#include <poll.h>
#include <signal.h>

/* One key press can arrive twice through sudo, and people press twice. */
#define INTERRUPTS_TO_ABORT 3

static const int handled[] = {SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGPIPE, SIGXFSZ};
static struct sigaction original[COUNT_OF(handled)];
static volatile sig_atomic_t should_stop, interrupts;
static bool is_catching, is_protected;

static void on_signal(int number)
{
    if (number == SIGINT || number == SIGTERM || number == SIGHUP)
        should_stop = true;
    if (number == SIGINT)
        interrupts = interrupts + 1;
}

void signals_catch(void)
{
    if (is_catching)
        return;
    is_catching = true;
    for (size_t i = 0; i < COUNT_OF(handled); i++) {
        /* Stop requests do not restart calls, so that they reach a wait for a pipe's reader. */
        struct sigaction action = {.sa_handler = on_signal, .sa_flags = handled[i] == SIGCHLD ? SA_RESTART : 0};
        sigaction(handled[i], NULL, &original[i]);
        if (handled[i] != SIGHUP || original[i].sa_handler != SIG_IGN)
            sigaction(handled[i], &action, NULL);
    }
}

void signals_restore(void)
{
    for (size_t i = 0; is_catching && i < COUNT_OF(handled); i++)
        sigaction(handled[i], &original[i], NULL);
}

bool signals_ask_to_stop(void)
{
    return should_stop;
}

bool signals_ask_to_abort(void)
{
    return is_protected ? interrupts >= INTERRUPTS_TO_ABORT : should_stop;
}

void signals_protect_work(void)
{
    is_protected = true;
}

void signals_sleep(int milliseconds)
{
    poll(NULL, 0, milliseconds);
}
