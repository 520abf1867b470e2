host_sources = files(
  'account.c',
  'clock.c',
  'clock_map.c',
  'jobs.c',
  'mapped_code.c',
  'proc.c',
  'state_folder.c',
  'task.c',
  'task_description.c',
  'task_files.c',
  'task_users.c',
  'token_keys.c',
)
host_needs = [
  model_dep,
  dependency('zlib'),
]
host_dep = declare_dependency(
  link_with: static_library('host', host_sources, direction_check, dependencies: host_needs),
  dependencies: host_needs,
)
