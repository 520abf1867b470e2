store_fixture = static_library('store_fixture', 'fixture.c', 'workload.c', dependencies: [store_dep, given_sources_dep, cmocka_dep])
foreach name : ['asked_dumps', 'details', 'faults', 'format', 'gaps', 'history', 'kills', 'queries', 'removal', 'retention', 'room', 'texts']
  program = executable(
    'test_' + name,
    'test_' + name + '.c',
    c_args: [
      '-DRELEASED_STORE="@0@"'.format(meson.current_source_dir() / 'version-1.sql'),
      '-DSTORE_WITH_DETAILS="@0@"'.format(meson.current_source_dir() / 'details.sql'),
    ],
    link_with: store_fixture,
    dependencies: [store_dep, cmocka_dep, cc.find_library('m')],
  )
  test(name, program, suite: 'store', timeout: 120)
endforeach
test(
  'dump_coding',
  executable('test_dump_coding', 'test_dump_coding.c', dependencies: [store_dep, cmocka_dep]),
  suite: 'store',
)
