executable(
  'check-machine-map',
  'check.c',
  'entries.c',
  'receivers.c',
  vm_methods_sources,
  dependencies: engine_dep,
)
