foreach name : ['copy_check', 'kernel_check', 'uprobes']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [sample_dep, cmocka_dep]), suite: 'sample')
endforeach
