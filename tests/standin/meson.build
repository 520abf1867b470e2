# It switches stacks, which the sanitizers cannot follow.
stand_in_settings = {
  'include_directories': root_include,
  'gnu_symbol_visibility': 'hidden',
  'override_options': ['b_sanitize=none', 'debug=true', 'optimization=2'],
}
stand_in_sources = files('code.c', 'damage.c', 'globals.c', 'heap.c', 'program.c', 'vm.c')
stand_in_flags = ['-fomit-frame-pointer', '-fno-optimize-sibling-calls']
stand_in_vm = static_library('stand-in-vm', stand_in_sources, c_args: stand_in_flags, kwargs: stand_in_settings)
executable(
  'stand-in',
  'main.c',
  link_with: stand_in_vm,
  link_args: '-Wl,--build-id',
  export_dynamic: true,
  pie: true,
  kwargs: stand_in_settings,
)

# These need lld and gcc-multilib, so only scripts/test asks for them.
variant_settings = stand_in_settings + {'build_by_default': false}
stand_in_library = shared_library('StandInVM', link_whole: stand_in_vm, kwargs: variant_settings)
alias_target(
  'stand-in-variants',
  executable('stand-in-no-pie', 'main.c', link_with: stand_in_vm, link_args: '-no-pie', kwargs: variant_settings),
  executable('stand-in-lld', 'main.c', link_with: stand_in_vm, link_args: '-fuse-ld=lld', kwargs: variant_settings),
  executable('stand-in-32', 'main_32.c', 'globals.c', c_args: '-m32', link_args: '-m32', kwargs: variant_settings),
  executable(
    'stand-in-memory-map',
    'main.c',
    stand_in_sources,
    c_args: [stand_in_flags, '-DMEMORY_MAP'],
    kwargs: variant_settings,
  ),
  executable('stand-in-shared', 'main.c', link_with: stand_in_library, kwargs: variant_settings),
  shared_module('change-user', 'change_user.c', dependencies: dependency('threads'), kwargs: variant_settings),
  executable('stand-in-late', 'main_late.c', dependencies: dependency('dl'), kwargs: variant_settings),
)
