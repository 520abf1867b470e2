#include "daemon/model/vm_info.h"

const char *vm_status_name(enum vm_status status)
{
    static const char *const names[] = {
        [VM_SAMPLED] = "sampled",
        [VM_NATIVE_ONLY] = "native-only",
        [VM_UNSUPPORTED] = "unsupported",
    };
    return names[status];
}
