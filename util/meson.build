util_sources = files(
  'buffer.c',
  'duration.c',
  'gzip.c',
  'json_scanner.c',
  'log.c',
  'map.c',
  'memory.c',
  'protobuf.c',
  'quote.c',
  'setting.c',
  'text.c',
  'text_table.c',
  'timestamp.c',
  'web_files.c',
)
util_dep = declare_dependency(
  link_with: static_library('util', util_sources, include_directories: root_include, dependencies: dependency('zlib')),
  include_directories: root_include,
  dependencies: dependency('threads'),
)
