/* The spelling of every frame name that st-spy makes up. Stored profiles and users' scripts hold these, so they never
 * change. They are here because cog/ writes some and profile/ reads them, and neither may use the other. */
#pragma once

#define NAME_OF_JIT "JIT frame"
#define NAME_OF_IDLE "[idle]"
#define NAME_OF_THREADED_CALL "[threaded FFI call]"
#define NAME_OF_JIT_COMPILE "[JIT compile]"
#define NAME_OF_CODE_COMPACTION "[code compaction]"
#define NAME_OF_SCAVENGE "[scavenge]"
#define NAME_OF_FULL_GC "[full GC]"
#define NAME_OF_WAITING_FOR_CPU "[waiting for CPU]"
#define NAME_OF_RUNNING "[running]"
#define NAME_OF_RUNNABLE "[runnable]"
#define NAME_OF_WAITING "[waiting]"
#define NAME_OF_SUSPENDED "[suspended]"
#define NAME_OF_LOST "[lost]"
#define NAME_OF_TRUNCATED "[truncated]"
#define NAME_OF_HIDDEN "[hidden]"
#define NAME_OF_NAMELESS "[no name]"
#define NAME_OF_UNKNOWN_CLASS "?"
#define NAME_OF_INCOMPLETE(reason) INCOMPLETE_PREFIX ": " reason "]"
#define NAME_OF_NEW_OBJECT(class) NEW_OBJECT_PREFIX class "]"

#define NEW_OBJECT_PREFIX "[new "
#define INCOMPLETE_PREFIX "[incomplete"
#define BLOCK_PREFIX "[] in "
#define GENERATED_CODE_PREFIX "Cog " /* trampolines and inline caches */
