# From the bottom up. A folder may use only those in earlier rows, and no library is built while one does otherwise.
rows = ['model', 'host', 'symbolize', 'discover sample', 'engine', 'record store', 'inspect push', 'serve']
direction_check = custom_target(
  output: 'direction.checked.h',
  depfile: 'direction.d',
  command: [find_program('check-direction'), meson.current_source_dir(), '@OUTPUT@', '@DEPFILE@', rows],
)
foreach folder : ' '.join(rows).split()
  subdir(folder)
endforeach

daemon_dep = declare_dependency(
  link_with: static_library(
    'daemon',
    files('capabilities.c', 'config_file.c', 'daemon.c', 'options.c', 'unit_folders.c'),
    dependencies: serve_dep,
  ),
  dependencies: serve_dep,
)

st_spyd = executable('st-spyd', 'main.c', dependencies: daemon_dep, install: true)
