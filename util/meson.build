util_sources = files('buffer.c', 'duration.c', 'log.c', 'map.c', 'memory.c', 'quote.c', 'setting.c', 'text.c', 'timestamp.c')
util_dep = declare_dependency(
  link_with: static_library('util', util_sources, include_directories: root_include),
  include_directories: root_include,
  dependencies: dependency('threads'),
)
