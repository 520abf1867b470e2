/* What the spawner and its parsers give up. */
#pragma once

#include "daemon/symbolize/parser/protocol.h"

/* For the spawner, which keeps only the power to change its user. Returns a negative errno, or 0. */
int sandbox_prepare(void);

/* For a parser. `user_namespace` may be -1. */
bool sandbox_become(struct reader reader, int user_namespace);
/* Afterwards the process can read the descriptors that it has, and open no other. */
bool sandbox_close(void);
