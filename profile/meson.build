profile_sources = files(
  'call_tree.c',
  'detail.c',
  'diff.c',
  'filter.c',
  'format.c',
  'group.c',
  'invert.c',
  'merge.c',
  'native.c',
  'pattern.c',
  'profile.c',
  'read.c',
  'readers/pprof.c',
  'readers/raw.c',
  'readers/reading.c',
  'readers/sample_types.c',
  'readers/speedscope.c',
  'report.c',
  'roots.c',
  'shared_callers.c',
  'summary.c',
  'tally.c',
  'timeline.c',
  'unpack.c',
)
subdir('formats')

profile_dep = declare_dependency(
  link_with: static_library('profile', profile_sources, dependencies: util_dep),
  dependencies: util_dep,
)
