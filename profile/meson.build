profile_sources = files(
  'call_tree.c',
  'format.c',
  'group.c',
  'profile.c',
  'summary.c',
  'timeline.c',
)
subdir('formats')

profile_dep = declare_dependency(
  link_with: static_library('profile', profile_sources, dependencies: util_dep),
  dependencies: util_dep,
)
