#pragma once

#include <sys/types.h>

/* Makes what is missing of `path`: the folder with `mode`, and those above it open to all. Returns a negative errno. */
int folder_make(const char *path, mode_t mode);

/* Returns 0 if `folder` has a readable index.html, or else a negative errno. */
int folder_check_page(const char *folder);
