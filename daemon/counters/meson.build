counters_dep = declare_dependency(
  link_with: static_library(
    'counters',
    files('bucket.c', 'collections.c', 'figures.c', 'log.c', 'series.c'),
    dependencies: profile_dep,
  ),
  dependencies: profile_dep,
)
