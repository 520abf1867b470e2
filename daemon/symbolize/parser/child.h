/* The spawner's own process, and the parsers that it forks.
 *
 * A program that links this and is run under the name `spawner_name` becomes the spawner, and never reaches its main().
 * Its standard input is a socket. On that it first sends an int: 0 if it is ready, or a negative errno. Then it
 * answers each packet with another such int, after forking a parser for the socket that the packet may carry.
 * The packet holds a u64, never 0, for the group of parsers whose limit that one counts against. */
#pragma once

extern const char spawner_name[];
