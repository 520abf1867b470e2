/* The files of the page and of the bundled speedscope, which the daemon and the client both serve. */
#pragma once

#include <sys/stat.h>

/* The folder `part` ("" for the page's own) of the web files, going by this program's own place, as a path to free;
 * NULL if it has no index.html. */
char *web_folder_holding(const char *part);

/* `path` comes from a request, and starts with a slash. Returns a descriptor, or -1. */
int web_file_open(const char *folder, const char *path, struct stat *status);

const char *web_content_type(const char *path);
