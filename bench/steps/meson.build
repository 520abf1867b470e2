executable('bench-steps', 'steps.c', '../../tests/replay/tools/tracee.c', dependencies: engine_dep)
