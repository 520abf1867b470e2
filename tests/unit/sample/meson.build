foreach name : ['copy_check', 'kernel_check', 'uprobes']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [sample_dep, cmocka_dep]), suite: 'sample')
endforeach
test('following', executable('test_following', 'test_following.c', dependencies: [cog_dep, cmocka_dep]), suite: 'sample')
test('survivors', executable('test_survivors', 'test_survivors.c', dependencies: [record_dep, cmocka_dep]), suite: 'sample')
