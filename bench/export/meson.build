executable('bench-export', 'export.c', dependencies: profile_dep)
