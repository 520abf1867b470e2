#include "daemon/model/vm_info.h"

#include "util/memory.h"

#include <stdio.h>
#include <string.h>

void vm_info_rename_image(struct vm_info *info, const char *path)
{
    AUTO_FREE char *entry = xasprintf("%s" VM_NAME_END, info->image);
    size_t used = strlen(info->former_images);
    if (info->image[0] && !strstr(info->former_images, entry) && used + strlen(entry) < sizeof info->former_images)
        memcpy(info->former_images + used, entry, strlen(entry) + 1);
    snprintf(info->image, sizeof info->image, "%s", path);
}

const char *vm_status_name(enum vm_status status)
{
    static const char *const names[] = {
        [VM_SAMPLED] = "sampled",
        [VM_NATIVE_ONLY] = "native-only",
        [VM_UNSUPPORTED] = "unsupported",
    };
    return names[status];
}
