subdir('counters')
subdir('engine')
subdir('store')
subdir('push')
subdir('serve')

daemon_dependencies = [serve_dep, dependency('libcap')]
daemon_dep = declare_dependency(
  link_with: static_library(
    'daemon',
    files('capabilities.c', 'config_file.c', 'daemon.c', 'dumps/keeper.c', 'options.c'),
    dependencies: daemon_dependencies,
  ),
  dependencies: daemon_dependencies,
)

st_spyd = executable('st-spyd', 'main.c', dependencies: [daemon_dep, engine_dep], install: true)
