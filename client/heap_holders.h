/* `heap --paths` and `heap --retained`. `path` is the heap's, in the API. */
#pragma once

#include "client/api.h"
#include "client/export.h"

/* Prints the first `rows` paths of the API's reply. */
void heap_print_paths(const cJSON *reply, const char *class_name, uint32_t rows);

int heap_save_retained(struct connection *connection, const char *path, const struct export *export,
                       struct error *error);
