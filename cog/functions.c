#include "cog/functions.h"

#include "util/frame_names.h"
#include "util/memory.h"

#include <string.h>

/* A compiler may inline or tail-call any of these, so each activity has several. */
static const struct {
    const char *name;
    enum cog_function_role role;
} roles[] = {
    {"interpret", COG_FUNCTION_INTERPRETER},
    {"thunkEntry", COG_FUNCTION_CALLBACK}, /* it restores `newMethod` last */
    {"sendInvokeCallbackContext", COG_FUNCTION_CALLBACK},
    {"returnAsThroughCallbackContext", COG_FUNCTION_CALLBACK},
    {"ptEnterInterpreterFromCallback", COG_FUNCTION_CALLBACK_SWITCH},
    {"ptExitInterpreterToCallback", COG_FUNCTION_CALLBACK_SWITCH},
    {"primitiveExternalCall", COG_FUNCTION_PRIMITIVE},
    {"doPrimitiveSameThreadCallout", COG_FUNCTION_PRIMITIVE},
    {"activateNewMethod", COG_FUNCTION_ACTIVATION},
    {"handleStackOverflow", COG_FUNCTION_ACTIVATION},
    {"checkForEventsMayContextSwitch", COG_FUNCTION_ACTIVATION},
    {"returnToExecutivepostContextSwitch", COG_FUNCTION_ACTIVATION},
    {"worker_run", COG_FUNCTION_FFI_WORKER},
    {"executeWorkerTask", COG_FUNCTION_FFI_WORKER},
    {"transferTo", COG_FUNCTION_PROCESS_SWITCH},
    {"transferTofrom", COG_FUNCTION_PROCESS_SWITCH},
    {"primitiveRelinquishProcessor", COG_FUNCTION_IDLE},
    {"ioRelinquishProcessorForMicroseconds", COG_FUNCTION_IDLE},
    {"aioSleepForUsecs", COG_FUNCTION_IDLE},
    {"cogselector", COG_FUNCTION_JIT_COMPILE},
    {"cogFullBlockMethodnumCopied", COG_FUNCTION_JIT_COMPILE},
    {"compileCogMethod", COG_FUNCTION_JIT_COMPILE},
    {"compileCogFullBlockMethod", COG_FUNCTION_JIT_COMPILE},
    {"cogOpenPICSelectornumArgs", COG_FUNCTION_JIT_COMPILE},
    {"cogMNUPICSelectorreceivermethodOperandnumArgs", COG_FUNCTION_JIT_COMPILE},
    {"commenceCogCompiledCodeCompaction", COG_FUNCTION_CODE_COMPACTION},
    {"compactCogCompiledCode", COG_FUNCTION_CODE_COMPACTION},
    {"scavengingGCTenuringIf", COG_FUNCTION_SCAVENGE},
    {"doScavenge", COG_FUNCTION_SCAVENGE},
    {"fullGC", COG_FUNCTION_FULL_GC},
    {"primitiveFullGC", COG_FUNCTION_FULL_GC},
};

enum cog_function_role cog_function_role(const char *name)
{
    /* A part that the compiler split off has a suffix, such as `.cold`. */
    size_t length = strcspn(name, ".");
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        if (strncmp(name, roles[i].name, length) == 0 && roles[i].name[length] == '\0')
            return roles[i].role;
    }
    return COG_FUNCTION_PLAIN;
}

static bool starts_with(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

bool cog_is_threaded_call(enum cog_function_role role, const char *callee)
{
    return role == COG_FUNCTION_FFI_WORKER && starts_with(callee, "ffi_call");
}

bool cog_primitive_may_call_back(const char *name, bool is_in_vm)
{
    return is_in_vm ? starts_with(name, "primCallOut") || starts_with(name, "primVarArgsCallOut") ||
                          starts_with(name, "primitiveCallout") || strstr(name, "SameThreadCallout")
                    : starts_with(name, "prim");
}

bool cog_primitive_activates_block(const char *name)
{
    return starts_with(name, "primitiveClosureValue") || starts_with(name, "primitiveFullClosureValue");
}

const char *cog_activity_marker(enum cog_function_role role)
{
    static const char *const markers[] = {
        [COG_FUNCTION_IDLE] = NAME_OF_IDLE,
        [COG_FUNCTION_THREADED_CALL] = NAME_OF_THREADED_CALL,
        [COG_FUNCTION_JIT_COMPILE] = NAME_OF_JIT_COMPILE,
        [COG_FUNCTION_CODE_COMPACTION] = NAME_OF_CODE_COMPACTION,
        [COG_FUNCTION_SCAVENGE] = NAME_OF_SCAVENGE,
        [COG_FUNCTION_FULL_GC] = NAME_OF_FULL_GC,
    };
    return markers[role];
}
