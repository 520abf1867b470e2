/* A VM plugin that takes the VM off its usual way: into a signal handler, and from C back into Smalltalk. */
#include "examples/plugin/plugin_abi.h"

#include <signal.h>
#include <time.h>
#include <unistd.h>

enum {
    SIGNAL_PERIOD_NS = 1300000,
    SIGNAL_SPINS = 100000,
    CALLBACK_SPINS = 300,       /* few, so that many samples fall on the way in and out */
    RETURN_A_WORD = 1 << 3 | 1, /* the SmallInteger 1 */
};

/* OpenSmalltalk's VM exports these. Pharo's lacks some, and loads a plugin only if it finds all that is not weak. */
#pragma weak thunkEntry
#pragma weak getMostRecentCallbackContext
#pragma weak returnAsThroughCallbackContext
long thunkEntry(long, long, long, long, long, long, double, double, double, double, double, double, double, double,
                void *thunk, intptr_t *stack);
void *getMostRecentCallbackContext(void);
intptr_t returnAsThroughCallbackContext(intptr_t type, void *callback, intptr_t context);
intptr_t stackValue(intptr_t offset);

PLUGIN_EXPORT intptr_t primitiveStartSignals(void);
PLUGIN_EXPORT intptr_t primitiveCallBack(void);
PLUGIN_EXPORT intptr_t primitiveReturnFromCallback(void);

static const struct interpreter_proxy *vm;

const char *getModuleName(void)
{
    return "DetourPlugin";
}

intptr_t setInterpreter(const struct interpreter_proxy *proxy)
{
    vm = proxy;
    return vm->major_version() == PROXY_MAJOR_VERSION;
}

static __attribute__((noinline)) void spin(int count)
{
    for (int i = 0; i < count; i++)
        __asm__ volatile("");
}

static void on_signal(int number __attribute__((unused)))
{
    spin(SIGNAL_SPINS);
}

/* receiver startSignals: 1 for a stack of the handler's own, or 0 for the one that it interrupts */
intptr_t primitiveStartSignals(void)
{
    static char own_stack[1 << 16];
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    action.sa_flags |= vm->stack_integer_value(0) ? SA_ONSTACK : 0;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN, ._sigev_un._tid = gettid()};
    timer_t timer;
    if (sigaltstack(&(stack_t){.ss_sp = own_stack, .ss_size = sizeof own_stack}, NULL) < 0 ||
        sigaction(SIGRTMIN, &action, NULL) < 0 || timer_create(CLOCK_MONOTONIC, &event, &timer) < 0 ||
        timer_settime(timer, 0, &(struct itimerspec){{0, SIGNAL_PERIOD_NS}, {0, SIGNAL_PERIOD_NS}}, NULL) < 0)
        return vm->primitive_fail();
    return vm->pop(1);
}

static __attribute__((noinline)) void before_callback(void)
{
    spin(CALLBACK_SPINS);
}

static __attribute__((noinline)) void after_callback(void)
{
    spin(2 * CALLBACK_SPINS);
}

/* receiver callBack, which has the VM send #invokeCallbackContext: as it does for Alien and the FFI */
intptr_t primitiveCallBack(void)
{
    before_callback();
    thunkEntry(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, NULL, NULL);
    after_callback();
    return 0;
}

/* receiver returnFrom: the context of #invokeCallbackContext: */
intptr_t primitiveReturnFromCallback(void)
{
    returnAsThroughCallbackContext(RETURN_A_WORD, getMostRecentCallbackContext(), stackValue(0));
    return vm->primitive_fail();
}
