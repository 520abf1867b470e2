/* Finds the .sources and .changes files of a VM's image, and holds on to them, so that they can be read once it has
 * ended. */
#pragma once

#include "cog/dialects.h"
#include "daemon/discover/vm_handle.h"
#include "daemon/symbolize/source_batches.h"
#include "daemon/symbolize/spawner.h"

/* It never blocks. The lister takes on the process's rights only while that belongs to `owner`. */
struct source_lister *image_files_new(struct spawner *spawner, struct vm_handle *vm, const struct cog_dialect *dialect,
                                      uint32_t owner, struct account *payer);
