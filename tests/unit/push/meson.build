foreach name : ['lessons', 'parts']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [push_dep, cmocka_dep]), suite: 'push')
endforeach
