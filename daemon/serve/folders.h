#pragma once

#include <sys/types.h>

/* Makes what is missing of `path`: the folder with `mode`, and those above it open to all. Returns a negative errno. */
int folder_make(const char *path, mode_t mode);

/* Whether `folder` holds a page. */
int folder_check_page(const char *folder);
