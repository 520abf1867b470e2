#include "tests/standin/vm.h"

int main(int argc, char **argv)
{
    return stand_in_main(argc, argv);
}
