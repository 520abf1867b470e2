made_method_sources = files('made_method.c')
foreach name : ['listing', 'source_matcher', 'source_reader']
  sources = ['test_' + name + '.c', made_method_sources]
  test(name, executable('test_' + name, sources, dependencies: [cog_dep, cmocka_dep]), suite: 'cog')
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
foreach name, sources : {
  'bytecodes': ['made_code.c'],
  'code': ['made_code.c'],
  'frame_details': ['made_code.c', 'made_machine.c'],
  'map': ['made_code.c', 'made_machine.c'],
}
  test(name, executable('test_' + name, 'test_' + name + '.c', sources, dependencies: [cog_dep, cmocka_dep]), suite: 'cog')
endforeach
