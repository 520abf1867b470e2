record_sources = files(
  'gatherer.c',
  'met_methods.c',
  'notes.c',
  'process_label.c',
  'process_notes.c',
  'progress.c',
  'recording.c',
  'recordings.c',
  'selection.c',
  'survivors.c',
  'target.c',
  'top.c',
  'top_counters.c',
  'top_lines.c',
  'top_table.c',
)
record_needs = [
  engine_dep,
]
record_dep = declare_dependency(
  link_with: static_library('record', record_sources, direction_check, dependencies: record_needs),
  dependencies: record_needs,
)
