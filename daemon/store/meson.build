store_sources = files(
  'activity.c',
  'asked_dumps.c',
  'block.c',
  'clock_table.c',
  'counter_table.c',
  'database.c',
  'decoder.c',
  'definition.c',
  'dump_coding.c',
  'dumps.c',
  'encoder.c',
  'flush.c',
  'history.c',
  'intake.c',
  'merge.c',
  'profile_builder.c',
  'query_counters.c',
  'query_profile.c',
  'query_status.c',
  'query_timeline.c',
  'query_vms.c',
  'readings.c',
  'retention.c',
  'room.c',
  'schema.c',
  'segment_table.c',
  'store.c',
  'store_file.c',
  'thinner.c',
  'vm_table.c',
)
store_needs = [
  host_dep,
  dependency('sqlite3', version: '>= 3.36'),
  dependency('libzstd'),
]
store_dep = declare_dependency(
  link_with: static_library('store', store_sources, direction_check, dependencies: store_needs),
  dependencies: store_needs,
)

executable('bench-store', '../../bench/store.c', '../../tests/unit/store/workload.c', dependencies: store_dep)
