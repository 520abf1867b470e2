/* What the spawner and its parsers give up. */
#pragma once

#include "daemon/host/task.h"
#include "daemon/symbolize/parser/protocol.h"

/* For the spawner, which keeps only the powers to change its user and to read files. Returns a negative errno, or 0. */
int sandbox_prepare(void);

/* For a parser, before it reads anything of a user's. A limit that is lower already stays. */
bool sandbox_limit_memory(u64 gib);
/* For a parser. `user_namespace` may be -1. */
bool sandbox_become(struct reader reader, int user_namespace);
/* For a parser that must have exactly those rights, or fail. Drop its capabilities once the files are open. */
bool sandbox_take_rights(const struct task_rights *rights, int user_namespace);
bool sandbox_drop_capabilities(void);
/* Afterwards the process can read the descriptors that it has, and open no other. */
bool sandbox_close(void);
