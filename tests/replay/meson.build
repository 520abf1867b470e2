fixture_sources = files('fixture.c')
fixture_folder = meson.current_source_dir() / 'fixtures'
zlib_dep = dependency('zlib')

executable('step-vm', 'tools/step_vm.c', 'tools/tracee.c', dependencies: engine_dep)
executable(
  'record-vm',
  'tools/record_vm.c',
  'tools/scrub.c',
  'tools/tracee.c',
  fixture_sources,
  dependencies: engine_dep,
)

if cmocka_dep.found()
  test(
    'replay',
    executable(
      'test_replay',
      'test_replay.c',
      fixture_sources,
      c_args: '-DFIXTURES="@0@"'.format(fixture_folder),
      dependencies: [cog_dep, zlib_dep, cmocka_dep],
    ),
    suite: 'cog',
    timeout: 180,
  )
endif
