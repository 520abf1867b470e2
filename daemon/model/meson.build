model_sources = files(
  'counters/collections.c',
  'counters/figures.c',
  'counters/log.c',
  'counters/series.c',
  'detail_notes.c',
  'details.c',
  'dump.c',
  'dump_ledger.c',
  'dump_lists.c',
  'process_ids.c',
  'labels.c',
  'marker_frames.c',
  'vm_info.c',
)
model_needs = [
  cog_dep,
  profile_dep,
]
model_dep = declare_dependency(
  link_with: static_library('model', model_sources, direction_check, dependencies: model_needs),
  dependencies: model_needs,
)
