#pragma once

#include <stdbool.h>

/* Shows `url` with $BROWSER or xdg-open, as the user who called sudo. Returns false where there is no desktop or no
 * such program. The URL may hold a secret: it goes through a private file, since anyone can read a command line. */
bool browser_open(const char *url);
