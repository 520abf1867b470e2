profile_sources = files(
  'call_tree.c',
  'format.c',
  'formats/raw.c',
  'group.c',
  'profile.c',
)
profile_dep = declare_dependency(
  link_with: static_library('profile', profile_sources, dependencies: util_dep),
  dependencies: util_dep,
)
