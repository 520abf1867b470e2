foreach name : ['listing']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [cog_dep, cmocka_dep]), suite: 'cog')
endforeach
test('names', executable('test_names', 'test_names.c', dependencies: [cog_dep, cmocka_dep]), suite: 'cog')
test(
  'left_out',
  executable(
    'test_left_out',
    'test_left_out.c',
    'still_vm.c',
    link_with: stand_in_vm,
    dependencies: [cog_dep, cmocka_dep],
  ),
  suite: 'cog',
)
