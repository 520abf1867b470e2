discover_sources = files(
  'catalog.c',
  'code_feed.c',
  'examine.c',
  'files.c',
  'image_files.c',
  'sighting.c',
  'vm_handle.c',
)
discover_needs = [
  symbolize_dep,
  libbpf_dep,
]
discover_dep = declare_dependency(
  link_with: static_library('discover', discover_sources, direction_check, dependencies: discover_needs),
  dependencies: discover_needs,
)
