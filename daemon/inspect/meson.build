inspect_sources = files(
  'dump_schedule.c',
  'dump_taker.c',
  'heap_growth.c',
  'running_stack.c',
)
inspect_needs = [
  engine_dep,
  store_dep,
]
inspect_dep = declare_dependency(
  link_with: static_library('inspect', inspect_sources, direction_check, dependencies: inspect_needs),
  dependencies: inspect_needs,
)
