foreach name : ['access', 'dump_ledger', 'json', 'options', 'top_table']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [daemon_dep, cmocka_dep]), suite: 'serve')
endforeach
test(
  'recordings',
  executable('test_recordings', 'test_recordings.c', 'scripted_engine.c', dependencies: [serve_dep, cmocka_dep]),
  suite: 'serve',
)
foreach name : ['dump_details', 'top_lines']
  needs = [daemon_dep, given_sources_dep, cmocka_dep]
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: needs), suite: 'serve')
endforeach
