/* Turns INT, TERM and HUP into requests to stop, so that a command can finish its work. */
#pragma once

#include <stdbool.h>

/* Also makes a closed pipe or a limit on file size an error instead of the end. HUP stays ignored under nohup. */
void signals_catch(void);

/* For a child: puts back what this process was started with. */
void signals_restore(void);

bool signals_ask_to_stop(void);

/* The user will not wait for the work either. That is at the first signal, or, once there is a recording that would
 * be lost, at the third Ctrl-C. */
bool signals_ask_to_abort(void);
void signals_protect_work(void);

/* Returns early when a signal comes or a child ends. */
void signals_sleep(int milliseconds);
