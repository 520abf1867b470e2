inspect_sources = files(
  'allocations.c',
  'collections.c',
  'dump_details.c',
  'dump_schedule.c',
  'dump_taker.c',
  'heap_growth.c',
  'heap_holders.c',
  'heap_watch.c',
  'named_watches.c',
  'inspection.c',
  'inspectors.c',
  'off_cpu.c',
  'process_reader.c',
  'process_samples.c',
  'read_frames.c',
  'running_stack.c',
  'vm_thread.c',
)
inspect_needs = [
  engine_dep,
  store_dep,
]
inspect_dep = declare_dependency(
  link_with: static_library('inspect', inspect_sources, direction_check, dependencies: inspect_needs),
  dependencies: inspect_needs,
)
