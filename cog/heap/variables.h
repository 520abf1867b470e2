/* The names of instance variables, as a class keeps them. Classes can be young, so check the epoch around these. */
#pragma once

#include "cog/objects.h"

enum spur_variables_form {
    SPUR_NO_VARIABLES,
    SPUR_IN_ARRAY,  /* of names */
    SPUR_IN_LAYOUT, /* whose scope holds its parent, and then Slots, which begin with a name */
};

/* The String or Symbol that names that slot of the class's instances, if the class tells. */
struct spur_object spur_variable_name(const struct cog_vm *vm, struct spur_object class, u64 slot);

/* The slot of an instance variable with a short ASCII name, or -1. It finds none that a class lists among virtual
 * Slots. */
int spur_find_variable(const struct cog_vm *vm, struct spur_object class, const char *name);

/* How the class that adds that slot keeps its names. */
enum spur_variables_form spur_variables_form(const struct cog_vm *vm, struct spur_object class, u64 slot);
