/* A 32-bit VM is only ever refused, so this one has Cog's symbols and runs nothing. */
#include <stdio.h>
#include <unistd.h>

#include "tests/standin/globals.h"

void interpret(void)
{
    puts("ready");
    fflush(stdout);
    sleep(600);
}

int main(void)
{
    interpret();
    return 0;
}
