/* What a recording does with its progress, under its lock. */
#pragma once

#include "daemon/record/recording.h"

struct vm_info *progress_find_vm(struct recording_progress *progress, const char *id); /* or NULL */
void progress_add_vm(struct recording_progress *progress, const struct vm_info *added);

/* Arming and stopping take a moment, but the profile holds just the time that it states. False if nothing is left. */
bool progress_cut_to_time(const struct recording_progress *progress, struct sample *sample);
