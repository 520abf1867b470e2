sample_sources = files(
  'collector_probes.c',
  'copy_check.c',
  'executables.c',
  'kernel_check.c',
  'perf_access.c',
  'running_kernel.c',
  'sampler.c',
  'timers.c',
  'uprobes.c',
  'watchpoint.c',
)
sample_needs = [
  symbolize_dep,
  libbpf_dep,
]
sample_dep = declare_dependency(
  link_with: static_library('sample', sample_sources, direction_check, dependencies: [sample_needs, bpf_dep]),
  dependencies: sample_needs,
)
