#include "daemon/symbolize/parser/demangle.h"

#include <libiberty/demangle.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void copy_demangled(char name[MAX_NATIVE_NAME], const char *symbol)
{
    /* A versioned symbol ends in @VERSION. */
    snprintf(name, MAX_NATIVE_NAME, "%.*s", (int)strcspn(symbol, "@"), symbol);
    /* Rust's older scheme is also valid C++, so it is tried first. */
    char *demangled = rust_demangle(name, 0);
    demangled = demangled ? demangled : cplus_demangle_v3(name, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP);
    if (demangled)
        snprintf(name, MAX_NATIVE_NAME, "%s", demangled);
    free(demangled);
}
