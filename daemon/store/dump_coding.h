/* A dump as bytes, without its time. Equal dumps give equal bytes. */
#pragma once

#include "daemon/model/dump.h"
#include "daemon/store/varint.h"

void dump_write(const struct dump *dump, struct buffer *bytes);

/* `dump` must be empty. Returns false if the bytes make no sense. Either way, free the dump afterwards. */
bool dump_read(struct byte_reader *bytes, struct dump *dump);
