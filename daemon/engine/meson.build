engine_sources = files(
  'backlog.c',
  'counters.c',
  'delivery.c',
  'discovery.c',
  'engine.c',
  'errands.c',
  'followers.c',
  'image.c',
  'kept_sample.c',
  'loop.c',
  'mailbox.c',
  'ownership.c',
  'pipeline.c',
  'rates.c',
  'reports.c',
  'sinks.c',
  'stack_serials.c',
  'subscriptions.c',
  'sync.c',
  'users.c',
  'views.c',
  'vm.c',
  'waits.c',
)
engine_needs = [
  discover_dep,
  sample_dep,
]
engine_dep = declare_dependency(
  link_with: static_library('engine', engine_sources, direction_check, dependencies: engine_needs),
  dependencies: engine_needs,
)
