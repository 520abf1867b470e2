/* Demangling has a file of its own, because libiberty's header declares some of util/memory.h's names. */
#pragma once

#include "daemon/symbolize/parser/protocol.h"

void copy_demangled(char name[MAX_NATIVE_NAME], const char *symbol);
