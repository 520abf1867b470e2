/* Shows copy_check.h the code of the kernel that runs. */
#pragma once

#include "daemon/sample/copy_check.h"

enum copy_verdict running_kernel_check_copies(void);
