foreach name : ['duration', 'map', 'setting', 'text', 'timestamp']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [util_dep, cmocka_dep]), suite: 'util')
endforeach
