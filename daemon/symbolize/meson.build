symbolize_sources = files(
  'address_space.c',
  'binary.c',
  'functions.c',
  'kernel_names.c',
  'parser/child.c',
  'parser/demangle.c',
  'parser/facts.c',
  'parser/file.c',
  'parser/function.c',
  'parser/locals.c',
  'parser/packets.c',
  'parser/rules.c',
  'parser/sandbox.c',
  'parser/source.c',
  'parser/stores.c',
  'ring_record.c',
  'source_lines.c',
  'spawner.c',
  'stitch.c',
  'unwind.c',
)
symbolize_needs = [
  host_dep,
  dependency('libcap'),
  dependency('libdw'),
  dependency('libelf'),
  dependency('libseccomp'),
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
]
symbolize_dep = declare_dependency(
  link_with: static_library('symbolize', symbolize_sources, direction_check, dependencies: symbolize_needs),
  dependencies: symbolize_needs,
)
