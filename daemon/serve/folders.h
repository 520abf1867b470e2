#pragma once

#include "daemon/host/state_folder.h"

/* Returns 0 if `folder` has a readable index.html, or else a negative errno. */
int folder_check_page(const char *folder);
