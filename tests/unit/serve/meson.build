scripted_engine = static_library('scripted_engine', 'scripted_engine.c', dependencies: profile_dep)
foreach name : ['access', 'options', 'recordings', 'top_table']
  test(
    name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: [daemon_dep, cmocka_dep], link_with: scripted_engine),
    suite: 'serve',
  )
endforeach
