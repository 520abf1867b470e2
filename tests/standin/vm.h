/* The stand-in: a program that lays out Cog's structures and runs in them, for machines that have no Cog VM. */
#pragma once

__attribute__((visibility("default"))) int stand_in_main(int argc, char **argv);
