profile_sources = files('profile.c')
profile_dep = declare_dependency(
  link_with: static_library('profile', profile_sources, dependencies: util_dep),
  dependencies: util_dep,
)
