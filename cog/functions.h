/* What a C function of the VM shows about the VM's state when it is on the stack. */
#pragma once

#include <stdbool.h>

enum cog_function_role {
    COG_FUNCTION_PLAIN,
    COG_FUNCTION_INTERPRETER,
    COG_FUNCTION_CALLBACK,        /* it changes the innermost frame under a foreign call */
    COG_FUNCTION_PROCESS_SWITCH,  /* the active Process and the innermost frame change at different times */
    COG_FUNCTION_CALLBACK_SWITCH, /* it does that under a foreign call, whose C frames are then another Process's */
    COG_FUNCTION_PRIMITIVE,       /* that of `newMethod`, although `primitiveFunctionPointer` names another */
    COG_FUNCTION_ACTIVATION,      /* it starts or resumes a frame at `framePointer`, and is no plain primitive's */
    COG_FUNCTION_FFI_WORKER,
    /* The activities, each of which outranks those before it. */
    COG_FUNCTION_IDLE,
    COG_FUNCTION_THREADED_CALL, /* no function of the VM has this role: see cog_is_threaded_call() */
    COG_FUNCTION_JIT_COMPILE,
    COG_FUNCTION_CODE_COMPACTION,
    COG_FUNCTION_SCAVENGE,
    COG_FUNCTION_FULL_GC,
};

enum cog_function_role cog_function_role(const char *name);

/* The marker frame of an activity, or NULL. */
const char *cog_activity_marker(enum cog_function_role role);

/* Whether a function with that role, calling `callee`, makes an FFI call on a thread that runs no Smalltalk. */
bool cog_is_threaded_call(enum cog_function_role role, const char *callee);

/* Whether it is a primitive of a plugin's own library, or one that calls foreign code. */
bool cog_primitive_may_call_back(const char *name, bool is_in_vm);

/* The interpreter calls these without a send, so `newMethod` says nothing of them. */
bool cog_primitive_activates_block(const char *name);
