#pragma once

#include "util/log.h"

/* Gives up for good every capability that sampling does not need. It acts on one thread, so call it before there are
 * others. */
int capabilities_drop(bool uprobes, struct error *error);
