engine_sources = files(
  'allocations.c',
  'counters.c',
  'discovery.c',
  'engine.c',
  'inspection.c',
  'kept_sample.c',
  'loop.c',
  'off_cpu.c',
  'pipeline.c',
  'process_sampler.c',
  'process_samples.c',
  'sinks.c',
  'vm.c',
  'vm_thread.c',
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
