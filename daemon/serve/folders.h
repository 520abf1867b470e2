#pragma once

#include <sys/types.h>

/* Makes what is missing of `path`: the folder with `mode`, and those above it open to all. Returns a negative errno. */
int folder_make(const char *path, mode_t mode);

/* Where the page's files are, going by this program's own place, as a path to free; NULL if it has none. */
char *folder_of_page(void);

/* Whether `folder` holds a page. */
int folder_check_page(const char *folder);
