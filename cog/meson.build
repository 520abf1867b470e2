cog_sources = files('build.c', 'counters.c', 'dialects.c', 'functions.c', 'image.c', 'names.c', 'objects.c')
cog_sources += files('code.c', 'versions.c', 'walker.c')
map_sources = files('bytecodes.c', 'map.c', 'map/machine.c', 'map/owners.c', 'map/receiver.c', 'x86_64_code.c')
cog_sources += map_sources
lock_sources = files('heap/deadlocks.c', 'heap/lock_holders.c', 'heap/marks.c', 'heap/variables.c', 'heap/waits.c')
cog_sources += lock_sources
cog_sources += files(
  'heap/census.c',
  'heap/classes.c',
  'heap/epoch.c',
  'heap/page_cache.c',
  'heap/process_finder.c',
  'heap/process_state.c',
  'heap/processes.c',
  'heap/reading.c',
  'heap/scan.c',
  'heap/signposts.c',
  'heap/sites.c',
)
subdir('graph')
cog_source_sources = files(
  'source/chunk.c',
  'source/lines.c',
  'source/listing.c',
  'source/matcher.c',
  'source/outline.c',
  'source/reader.c',
  'source/readings.c',
  'source/scanner.c',
  'source/syntax.c',
  'source/trailer.c',
)
cog_sources += cog_source_sources
cog_dep = declare_dependency(
  link_with: static_library('cog', cog_sources, dependencies: util_dep),
  dependencies: util_dep,
)
