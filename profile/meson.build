profile_sources = files(
  'call_tree.c',
  'filter.c',
  'format.c',
  'group.c',
  'invert.c',
  'pattern.c',
  'profile.c',
  'report.c',
  'summary.c',
  'tally.c',
  'timeline.c',
)
subdir('formats')

profile_dep = declare_dependency(
  link_with: static_library('profile', profile_sources, dependencies: util_dep),
  dependencies: util_dep,
)
