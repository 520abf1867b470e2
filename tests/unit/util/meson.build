foreach name : ['duration', 'map', 'setting', 'text', 'timestamp']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [util_dep, cmocka_dep]), suite: 'util')
endforeach

shifted_clock = shared_library(
  'shifted-clock',
  'shifted_clock.c',
  include_directories: root_include,
  dependencies: dependency('dl'),
  override_options: ['b_sanitize=none'],
)
foreach name : ['clock_history', 'clock_map']
  program = executable(
    'test_' + name,
    '../store/test_' + name + '.c',
    link_with: [store_fixture, shifted_clock],
    dependencies: [store_dep, cmocka_dep],
  )
  test(name, program, suite: 'store')
endforeach
