#pragma once

#include "client/json.h"

#include <stdio.h>

/* Prints the JSON of profile/annotate.h for people. */
void annotation_print(const cJSON *annotation, FILE *out);
