/* The two processes that the daemon never trusts: the spawner, and the parsers that it forks. */
#pragma once

/* Gives up all privileges, then forks a parser for each packet on `socket`, which carries the parser's own socket, a
 * file, and perhaps its debug file. It exits when the daemon's end closes. */
_Noreturn void spawner_main(int socket);
