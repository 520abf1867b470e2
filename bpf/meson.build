clang = find_program('clang')
bpftool = find_program('bpftool', '/usr/sbin/bpftool')
libbpf_dep = dependency('libbpf', version: '>= 1.0')

# The BPF target has no system headers of its own, and Debian keeps asm/ in a folder named after the machine.
multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()

sampler_object = custom_target(
  input: 'sampler.bpf.c',
  output: 'sampler.bpf.o',
  depfile: 'sampler.bpf.d',
  command: [
    clang, '-target', 'bpf', '-mcpu=v3', '-g', '-O2', '-Wall', '-Wextra', get_option('werror') ? '-Werror' : [],
    '-I', meson.project_source_root(),
    '-idirafter', '/usr/include' / multiarch,
    '-idirafter', libbpf_dep.get_variable('includedir'),
    '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
  ],
)

# Linking drops the DWARF, which would otherwise be embedded in the daemon.
sampler_linked = custom_target(
  input: sampler_object,
  output: 'sampler.linked.o',
  command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'],
)

sampler_skeleton = custom_target(
  input: sampler_linked,
  output: 'sampler.skel.h',
  capture: true,
  command: [bpftool, 'gen', 'skeleton', '@INPUT@', 'name', 'sampler_bpf'],
)

bpf_dep = declare_dependency(sources: sampler_skeleton, dependencies: libbpf_dep)
