#include "daemon/serve/folders.h"

#include "util/memory.h"

#include <errno.h>

int folder_check_page(const char *folder)
{
    AUTO_FREE char *index = xasprintf("%s/index.html", folder);
    return access(index, R_OK) == 0 ? 0 : -errno;
}
