#include "daemon/symbolize/kernel_names.h"

#include "bpf/records.h"
#include "util/clock.h"
#include "util/map.h"
#include "util/memory.h"

#include <string.h>

enum {
    MAX_CACHED_ADDRESSES = 16384
};

/* A module or a BPF program can take the place of one that was unloaded. */
#define MODULE_NAME_LIFETIME_NS NS_PER_S

struct kernel_names {
    kernel_lookup *lookup;
    void *context;
    struct map core, loaded;
    u64 loaded_since_ns, last_serial;
};

struct kernel_names *kernel_names_new(kernel_lookup *lookup, void *context)
{
    return xmemdup(&(struct kernel_names){.lookup = lookup, .context = context}, sizeof(struct kernel_names));
}

static void forget(struct map *symbols)
{
    MAP_FOREACH (entry, symbols)
        free(entry->pointer);
    map_free(symbols);
}

void kernel_names_free(struct kernel_names *names)
{
    if (!names)
        return;
    forget(&names->core);
    forget(&names->loaded);
    free(names);
}

void kernel_names_expire(struct kernel_names *names, u64 now_ns)
{
    if (names->core.count > MAX_CACHED_ADDRESSES)
        forget(&names->core);
    if (now_ns > names->loaded_since_ns + MODULE_NAME_LIFETIME_NS) {
        forget(&names->loaded);
        names->loaded_since_ns = now_ns;
    }
}

const struct kernel_symbol *kernel_names_find(struct kernel_names *names, u64 address)
{
    struct kernel_symbol *symbol = map_get_pointer(&names->core, address);
    symbol = symbol ? symbol : map_get_pointer(&names->loaded, address);
    if (!symbol) {
        char answer[KERNEL_NAME_SIZE] = "";
        names->lookup(names->context, address, answer, sizeof answer);
        /* The kernel appends " [module]" to a name. Without a name it prints the address, which users must not see. */
        bool has_name = answer[0] && strncmp(answer, "0x", 2) != 0;
        size_t length = has_name ? strcspn(answer, " ") : 0;
        symbol = xcalloc(1, sizeof *symbol + length + 1);
        symbol->serial = ++names->last_serial;
        memcpy(symbol->name, answer, length);
        bool is_core = has_name && !answer[length] && strncmp(answer, "bpf_", 4) != 0;
        map_put_pointer(is_core ? &names->core : &names->loaded, address, symbol);
    }
    return symbol->name[0] ? symbol : NULL;
}
