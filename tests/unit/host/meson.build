foreach name : ['account', 'jobs', 'task']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [host_dep, cmocka_dep]), suite: 'host')
endforeach
