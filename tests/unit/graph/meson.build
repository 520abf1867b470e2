foreach name, sources : {'holders': ['made_heap.c'], 'trees': []}
  test(name, executable('test_' + name, 'test_' + name + '.c', sources, dependencies: [cog_dep, cmocka_dep]), suite: 'cog')
endforeach
