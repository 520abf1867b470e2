#include "daemon/inspect/inspection.h"
