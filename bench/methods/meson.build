vm_methods_sources = files('vm_methods.c', '../../tests/replay/tools/tracee.c')
executable('list-lines', 'list_lines.c', vm_methods_sources, dependencies: engine_dep)
